# icl_dinov2-s_voc07 without MPS.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(sampler=dict(_delete_=True, type="mmicl.IoUSampler"))))
