# The default recipe: ICL's heads on a frozen DINOv2-S. Its constants were chosen on VOC07 train, scored on val.
_base_ = ["../_base_/voc07.py", "../_base_/proposer.py", "../_base_/runtime.py"]

model = dict(
    type="mmicl.TagDetector",
    num_classes=20,
    half_precision=True,
    backbone=_base_.proposer.backbone,
    grouping=_base_.proposer.grouping,
    extent_cue=dict(
        type="mmicl.ExtentCue",
        in_channels=384,
        top_share=0.05,  # a larger share takes in context
        smoothing=0.1,
        foreground_weight=0.7,
        region_thr=0.62,
        instances=dict(temperature=0.05, max_cut=0.002, min_share=0.2),  # a larger cut splits single objects
        outline=dict(radius=12, spread=0.07),
        # For classes on nearly every image; VOC has none. A smaller share finds only the face of a large animal, and
        # without the penalty the classifier learns where a patch is, not what it shows.
        without_negatives=dict(top_share=0.2, penalty=10),
        prototype_thr=0.75,  # for small objects in few photos; VOC needs no prototype
    ),
    paste=dict(
        type="mmicl.InstancePaste", prob=0.6, kept=16, min_source=4, max_anchor=22, free_sides=(3, 12), max_covered=0.35
    ),
    proposal_sampler=dict(
        type="mmicl.SeedProposalSampler", count=256, jittered=64, jitter=0.12, near_iou=0.3, near_odds=4
    ),
    neck=dict(type="mmicl.LinearNeck", in_channels=384, out_channels=128),
    roi_head=dict(
        type="mmicl.RefinementRoIHead",
        extractor=dict(
            type="mmicl.RoIExtractor",
            roi_layer=dict(type="AveragePool", output_size=3),
            out_channels=128,
            featmap_strides=[14],
        ),
        embedding=dict(type="mmicl.RoIEmbedding", in_features=128 * 3 * 3 + 8, width=512),
        geometry=True,
        second_look=256,
        base_head=False,  # the extent cue takes its place; training it too lowered mAP
        refinement=dict(
            loss_weights=[1],  # further heads, taught by the first, add nothing
            regression="shared",
            weigher=dict(
                type="mmicl.SeedWeigher",
                near_iou=0.6,
                memory_share=0.5,
                temperature=0.1,
                momentum=0.98,
            ),
            sampler=dict(type="mmicl.MemoryAwareSampler", drop_share=1 / 4, near_iou=0.4, min_iou=None),
            memory=dict(
                bank=dict(type="mmicl.MemoryBank", num_slots=5, momentum=0.9),
                loss=dict(type="mmicl.InstanceContrastiveLoss", temperature=0.2, loss_weight=0.1),
                score_thr=0.5,
                nms_iou=0.1,
            ),
        ),
    ),
    test_cfg=dict(nms=dict(type="mmicl.SoftNMS", sigma=0.5), score_thr=1e-5, nms_pre=1000, max_per_img=100),
)
custom_hooks = [dict(type="mmicl.ICLMemoryHook")]

__load = dict(type="LoadImageFromFile")
__resize = dict(type="mmicl.ResizeView", scales=[_base_.proposer.scale], divisor=14)
__annotate = dict(type="mmdet.LoadAnnotations")  # after the resize, so that the boxes stay in the original image
__pack = dict(type="mmicl.PackTaggedInputs")
train_dataloader = dict(dataset=dict(pipeline=[__load, __resize, dict(type="mmdet.RandomFlip", prob=0.5), __pack]))
val_dataloader = dict(dataset=dict(pipeline=[__load, __resize, __annotate, __pack]))
test_dataloader = val_dataloader

# --tta: the image and its mirror
tta_model = dict(type="mmicl.ProposalAveragingTTA")
__flips = [dict(type="mmdet.RandomFlip", prob=0.0), dict(type="mmdet.RandomFlip", prob=1.0)]
tta_pipeline = [__load, __resize, dict(type="TestTimeAug", transforms=[__flips, [__annotate], [__pack]])]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=3, val_interval=1000)  # scores after the last epoch
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", lr=5e-4, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="PolyLR", power=1, by_epoch=False)]  # down to 0 at the last step
