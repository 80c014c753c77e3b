# oicr_convnext-p_voc07, trained on train and scored on val.
_base_ = "./oicr_convnext-p_voc07.py"

train_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/train.txt"))
val_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/val.txt"))
test_dataloader = dict(dataset=dict(ann_file="VOC2007/ImageSets/Main/val.txt"))
val_evaluator = [dict(type="mmicl.VOCMetric", eval_mode="11points"), dict(type="mmicl.CorLocMetric")]
test_evaluator = val_evaluator
