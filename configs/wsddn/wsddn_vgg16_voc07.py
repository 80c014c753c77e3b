# Section 4.2 of the ICL paper, with WSDDN's head alone. What it leaves open follows OICR's Caffe code.
# Not trained to the end: see docs/paper.md.
_base_ = ["../_base_/voc07.py", "../_base_/proposer.py", "../_base_/runtime.py"]

__vgg16 = "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
model = dict(
    type="mmicl.TagDetector",
    num_classes=20,
    half_precision=True,  # the paper used float32, which takes three times as long
    backbone=dict(type="mmicl.DilatedVGG16", weights=__vgg16, frozen_stages=2),
    roi_head=dict(
        type="mmicl.RefinementRoIHead",
        extractor=dict(type="mmicl.RoIExtractor", roi_layer=dict(type="RoIPool", output_size=7)),
        embedding=dict(type="mmicl.RoIEmbedding", width=4096, dropout=0.5, vgg_weights=__vgg16),
    ),
    test_cfg=dict(nms=dict(type="mmicl.GreedyNMS", iou_threshold=0.3), score_thr=1e-5, max_per_img=100),
)

__scales = [(2000, side) for side in (480, 576, 688, 864, 1200)]
_base_.proposer.grouping.max_proposals = 2000
# RoIPool copies a tiny box's one cell into every bin, which gives it extreme scores. Hence min_size.
__load = [dict(type="LoadImageFromFile"), dict(type="mmicl.ComputeProposals", proposer=_base_.proposer, min_size=20)]
__annotate = dict(type="mmdet.LoadAnnotations")  # after the resize, so that the boxes stay in the original image
__pack = dict(type="mmicl.PackTaggedInputs")
__flip = dict(type="mmdet.RandomFlip", prob=0.5)

train_dataloader = dict(
    num_workers=2, dataset=dict(pipeline=[*__load, dict(type="mmicl.ResizeView", scales=__scales), __flip, __pack])
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(pipeline=[*__load, dict(type="mmicl.ResizeView", scales=[(2000, 688)]), __annotate, __pack]),
)
test_dataloader = val_dataloader

# --tta: ten views
tta_model = dict(type="mmicl.ProposalAveragingTTA")
tta_pipeline = [
    *__load,
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="mmicl.ResizeView", scales=[scale]) for scale in __scales],
            [dict(type="mmdet.RandomFlip", prob=0.0), dict(type="mmdet.RandomFlip", prob=1.0)],
            [__annotate],
            [__pack],
        ],
    ),
]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=40, val_interval=40)
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.001, momentum=0.9, weight_decay=0.0005),
    paramwise_cfg=dict(bias_lr_mult=2, bias_decay_mult=0),
)
param_scheduler = [dict(type="MultiStepLR", milestones=[28], gamma=0.1)]
default_hooks = dict(total_batch=dict(type="mmicl.TotalBatchHook", batch_size=4))
