# Table 4, "w/o MPS".
# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(roi_head=dict(refinement=dict(sampler=dict(_delete_=True, type="mmicl.IoUSampler"))))
