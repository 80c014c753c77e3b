# VOC12's test labels are not public, so testing writes the files for its evaluation server.
# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

__voc = dict(data_prefix=dict(sub_data_root="VOC2012/"))
train_dataloader = dict(dataset=dict(__voc, ann_file="VOC2012/ImageSets/Main/trainval.txt"))
val_dataloader = dict(dataset=dict(__voc, ann_file="VOC2012/ImageSets/Main/trainval.txt"))
test_dataloader = dict(dataset=dict(__voc, ann_file="VOC2012/ImageSets/Main/test.txt", annotated=False))

test_evaluator = [dict(type="mmicl.VOCSubmission", out_dir="work_dirs/voc12_submission")]
