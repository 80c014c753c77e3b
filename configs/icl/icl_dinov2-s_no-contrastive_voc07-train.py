# icl_dinov2-s_voc07 without the contrastive loss.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(memory=dict(loss=None))))
