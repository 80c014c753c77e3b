# The default recipe without the memory. MIM and MPS then work on scores and IoU alone.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(memory=None)))
custom_hooks = []
