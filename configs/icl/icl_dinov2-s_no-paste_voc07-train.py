# icl_dinov2-s_voc07 without pasted objects.
_base_ = "./icl_dinov2-s_voc07-train.py"

_base_.train_dataloader.dataset.pipeline[2].prob = 0
