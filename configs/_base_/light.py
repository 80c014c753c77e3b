# The light recipe: the paper's heads on a frozen, cached ResNet-18, sized for 2 CPU cores. See docs/paper.md.
# Never trained to the end.
_base_ = ["./voc07.py", "./proposer.py", "./runtime.py"]

model = dict(
    type="mmicl.TagDetector",
    num_classes=20,
    half_precision=True,
    backbone=dict(
        type="mmicl.FrozenBackbone",
        net=dict(type="mmdet.ResNet", depth=18, strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2), out_indices=(3,)),
        weights="timm/resnet18.tv_in1k@bbd144b3e5565108aad885f145491d11bc6ce807",
    ),
    roi_head=dict(
        type="mmicl.RefinementRoIHead",
        extractor=dict(type="mmicl.RoIExtractor", roi_layer=dict(type="RoIPool", output_size=3)),
        # Without `normalise`, the refinement heads are far slower to find any object.
        embedding=dict(type="mmicl.RoIEmbedding", width=512, dropout=0.5, normalise=True),
    ),
    test_cfg=dict(nms=dict(type="mmicl.GreedyNMS", iou_threshold=0.3), score_thr=1e-5, max_per_img=100),
)

_base_.proposer.grouping.max_proposals = 100  # 300 take twice as long, and were no better in a short trial
__proposals = dict(type="mmicl.ComputeProposals", proposer=_base_.proposer, min_size=20)
__features = dict(type="mmicl.LoadFeatures", scales=[(640, 640)], divisor=16)
__annotate = dict(type="mmdet.LoadAnnotations")  # after the resize, so that the boxes stay in the original image
__pack = dict(type="mmicl.PackTaggedInputs")
train_dataloader = dict(
    batch_size=4, dataset=dict(pipeline=[__features, __proposals, dict(type="mmdet.RandomFlip", prob=0.5), __pack])
)
val_dataloader = dict(dataset=dict(pipeline=[__features, __proposals, __annotate, __pack]))
test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="LoadImageFromFile"), __proposals, __features, __annotate, __pack])
)

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=1000)  # scores after the last epoch
# Adam, because the fc layers start at random.
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="MultiStepLR", milestones=[8], gamma=0.1)]
default_hooks = dict(logger=dict(interval=250))
log_processor = dict(window_size=250)
