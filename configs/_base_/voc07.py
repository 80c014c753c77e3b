# Trains on trainval's tags. "val" is CorLoc on trainval, as the field reports it; "test" is mAP on test.
# The pipelines come from the recipe. Names that start with two underscores stay out of the merged config.
__voc = dict(type="mmicl.VOCTagDataset", data_root="data/VOCdevkit/", data_prefix=dict(sub_data_root="VOC2007/"))
__in_order = dict(batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False))

train_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(__voc, ann_file="VOC2007/ImageSets/Main/trainval.txt"),
)
val_dataloader = dict(__in_order, dataset=dict(__voc, ann_file="VOC2007/ImageSets/Main/trainval.txt", test_mode=True))
test_dataloader = dict(__in_order, dataset=dict(__voc, ann_file="VOC2007/ImageSets/Main/test.txt", test_mode=True))

val_evaluator = [dict(type="mmicl.CorLocMetric")]
test_evaluator = [dict(type="mmicl.VOCMetric", eval_mode="11points"), dict(type="mmicl.VOCAsCocoMetric")]
