# Table 4, "w/o MPS".
# Never trained to the end: see docs/paper.md.
_base_ = "./icl_r18_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(sampler=dict(_delete_=True, type="mmicl.IoUSampler"))))
