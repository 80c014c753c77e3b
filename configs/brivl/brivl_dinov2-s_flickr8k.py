# BriVL on a frozen DINOv2-S and a frozen MiniLM. Its constants were chosen on Flickr8k's dev split.
_base_ = ["../_base_/proposer.py", "../_base_/runtime.py"]

__tower = dict(width=128, heads=2, layers=1, hidden=1024, out_features=1024)
model = dict(
    type="mmicl.BriVL",
    backbone=_base_.proposer.backbone,
    extractor=dict(type="mmicl.RoIExtractor", roi_layer=dict(type="AveragePool", output_size=1)),
    regions=dict(grid=6),
    text_encoder=dict(
        type="mmicl.TextEncoder",
        weights="sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        layers=[0, -1],
        max_tokens=48,
    ),
    image_tower=dict(__tower, in_features=384, drop_members=0.3),
    text_tower=dict(__tower, drop_members=0.15),
    negatives=dict(type="mmicl.InBatchNegatives", temperature=0.04),
)

__pipeline = [
    dict(type="mmicl.LoadFeatures", scales=[(252, 252)], divisor=14),
    dict(type="mmicl.LoadCaptionFeatures"),
    dict(type="mmicl.PackTaggedInputs"),
]
__flickr = dict(
    type="mmicl.CaptionDataset",
    data_root="data/flickr8k/",
    ann_file="text/Flickr8k.token.txt",
    data_prefix=dict(img_path="images/"),
    pipeline=__pipeline,
)
__in_order = dict(batch_size=128, sampler=dict(type="DefaultSampler", shuffle=False))
train_dataloader = dict(
    batch_size=128,  # photos, each with all of its captions
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(__flickr, split_file="text/Flickr_8k.trainImages.txt"),
)
val_dataloader = dict(__in_order, dataset=dict(__flickr, split_file="text/Flickr_8k.devImages.txt", test_mode=True))
test_dataloader = dict(__in_order, dataset=dict(__flickr, split_file="text/Flickr_8k.testImages.txt", test_mode=True))
val_evaluator = test_evaluator = dict(type="mmicl.RetrievalMetric")

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=12, val_interval=1000)  # scores after the last epoch
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.1, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, end=30, by_epoch=False),
    dict(type="PolyLR", power=1, by_epoch=False),
]
default_hooks = dict(logger=dict(interval=50))
log_processor = dict(window_size=50)
