# For choosing settings: the default recipe, trained on train and scored on val.
_base_ = "./icl_dinov2-s_voc07.py"

train_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/train.txt"))
val_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/val.txt"))
test_dataloader = val_dataloader
val_evaluator = [dict(type="mmdet.VOCMetric", eval_mode="11points"), dict(type="mmicl.CorLocMetric")]
test_evaluator = val_evaluator
