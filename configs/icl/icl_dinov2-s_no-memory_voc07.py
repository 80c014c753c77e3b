# icl_dinov2-s_voc07 without the memory. The seeds are then weighed by the head's score alone.
_base_ = "./icl_dinov2-s_voc07.py"

model = dict(roi_head=dict(refinement=dict(memory=None)))
custom_hooks = []
