# icl_dinov2-s_voc07 without MIM's confidence: all seeds count alike.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(weigher=None)))
