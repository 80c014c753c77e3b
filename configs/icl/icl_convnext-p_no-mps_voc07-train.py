# Table 4, "w/o MPS".
_base_ = "./icl_convnext-p_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(sampler=dict(_delete_=True, type="mmicl.IoUSampler"))))
