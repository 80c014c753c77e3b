# For choosing settings: icl_dinov2-s_voc07, trained on train and scored on val.
_base_ = "./icl_dinov2-s_voc07.py"

train_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/train.txt"))
val_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/val.txt"))
test_dataloader = val_dataloader  # merged into the base's, so it keeps its own pipeline
val_evaluator = [dict(type="mmicl.VOCMetric", eval_mode="11points"), dict(type="mmicl.CorLocMetric")]
test_evaluator = val_evaluator
