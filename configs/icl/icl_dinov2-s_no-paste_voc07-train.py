# The default recipe without pasted objects.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(paste=None)
