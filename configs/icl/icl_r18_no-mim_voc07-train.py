# Table 4, "w/o MIM".
# Never trained to the end: see docs/paper.md.
_base_ = "./icl_r18_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(miner=dict(_delete_=True, type="mmicl.TopBoxMiner"))))
