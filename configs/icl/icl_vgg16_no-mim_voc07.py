# Table 4, "w/o MIM".
# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(roi_head=dict(refinement=dict(miner=dict(_delete_=True, type="mmicl.TopBoxMiner"))))
