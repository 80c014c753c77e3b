# The light recipe: the paper's heads on a frozen, cached ConvNeXt-Pico, sized for 2 CPU cores. See docs/paper.md.
_base_ = ["./voc07.py", "./proposer.py", "./runtime.py"]

model = dict(
    type="mmicl.TagDetector",
    num_classes=20,
    half_precision=True,
    backbone=dict(
        type="mmicl.FrozenCNN",
        arch="convnext_pico",
        weights="timm/convnext_pico.d1_in1k@0d879cb0cfd9b851a13f007d3ed170dd049f1476",
        stages=2,  # either alone did worse in short trials
    ),
    roi_head=dict(
        type="mmicl.RefinementRoIHead",
        extractor=dict(type="mmicl.RoIExtractor", roi_layer=dict(type="AveragePool", output_size=2), join=True),
        # Without `normalise`, a few large channels drown the rest. Dropout makes the mined boxes noisy.
        embedding=dict(type="mmicl.RoIEmbedding", width=256, normalise=True),
    ),
    test_cfg=dict(nms=dict(type="mmicl.GreedyNMS", iou_threshold=0.3), score_thr=1e-5, max_per_img=100),
)

_base_.proposer.grouping.max_proposals = 300
# With 100 proposals, the heads more often settle on a part.
__proposals = dict(type="mmicl.ComputeProposals", proposer=_base_.proposer, max_proposals=30, min_size=20)
__features = dict(type="mmicl.LoadFeatures", scales=[(512, 512)], divisor=32)
__annotate = dict(type="mmdet.LoadAnnotations")  # after the resize, so that the boxes stay in the original image
__pack = dict(type="mmicl.PackTaggedInputs")
train_dataloader = dict(
    batch_size=8, dataset=dict(pipeline=[__features, __proposals, dict(type="mmdet.RandomFlip", prob=0.5), __pack])
)
val_dataloader = dict(dataset=dict(pipeline=[__features, __proposals, __annotate, __pack]))
test_dataloader = dict(
    dataset=dict(pipeline=[dict(type="LoadImageFromFile"), __proposals, __features, __annotate, __pack])
)

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=4, val_interval=1000)  # scores after the last epoch
# Adam, because the fc layers start at random.
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="MultiStepLR", milestones=[3], gamma=0.1)]
default_hooks = dict(logger=dict(interval=200))
log_processor = dict(window_size=200)
test_evaluator = _base_.test_evaluator[:1]  # COCO-style AP would take longer than the detection
