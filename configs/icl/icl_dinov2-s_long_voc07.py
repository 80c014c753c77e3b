# The most accurate recipe: the default, trained twice as long.
_base_ = "./icl_dinov2-s_voc07.py"

train_cfg = dict(max_epochs=6)
