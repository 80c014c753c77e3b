# Trains on train2017's tags and scores val2017.
# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(num_classes=80)


def __split(name):
    return dict(
        type="mmicl.CocoTagDataset",
        data_root="data/coco/",
        ann_file=f"annotations/instances_{name}.json",
        data_prefix=dict(_delete_=True, img=f"{name}/"),
    )


train_dataloader = dict(dataset=__split("train2017"))
val_dataloader = dict(dataset=__split("val2017"))
test_dataloader = dict(dataset=__split("val2017"))

val_evaluator = [
    dict(type="mmdet.CocoMetric", ann_file="data/coco/annotations/instances_val2017.json"),
    dict(type="mmicl.CorLocMetric", inclusive=False),
]
test_evaluator = val_evaluator
