# What the recipes on a frozen ViT share: the stages of features and seeds, and the RoI head that the seeds teach.
# The constants were chosen on VOC07 train, scored on val, and on the eight sets of docs/results.md.
_base_ = ["./voc07.py", "./proposer.py", "./runtime.py"]

__cue = dict(
    type="mmicl.ExtentCue",
    saliency_ridge=10,  # a smaller one learns the attention's noise
    directions=dict(
        peak=dict(
            first=32,
            patches=12,
            rounds=3,
            # The first finds a thing in its scene; the second a mark on a thing that the negatives show too; the third
            # what does not catch the eye, at the risk of learning the scene.
            attempts=[
                dict(negatives=0.5, ridge=30, saliency=0.5, margin=0),
                dict(negatives=1, ridge=5, saliency=0.5, margin=0.08),
                dict(negatives=1, ridge=5, saliency=0, margin=0.15),
            ],
        ),
        # A higher threshold stays on an animal's head. A small object grows into its scene, and loses contrast.
        extent=dict(thr=0.5, rounds=8, ridge=30, contrast=0.88, dip=0.72, auc=0.8),
        # Keeps a chair from growing into all furniture, and a boat into its harbour. Animals would lose their legs.
        unclear=dict(below=6, false_weight=5, ridge=5, few=40, anchor=0.15),
        lost=dict(below=4, negatives=60, attempt=1, gain=1.2),  # or a chair is the whole room
        claim_thr=0.62,
    ),
    smoothing=0.1,
    regions=dict(
        region_thr=0.6,  # everyday objects do better with more, logos and textures with less
        instances=dict(temperature=0.05, max_cut=0.002, min_share=0.2),  # a larger cut splits single objects
        outline=dict(radius=12, spread=0.07),
    ),
    picking=dict(
        grouping=_base_.proposer.grouping,
        ramp=(0.45, 0.85),
        contrast=dict(margin=0.2, ring_weight=0.85),
        rank_power=0.17,
        least=0.58,
    ),
    small=dict(area=0.1, side=3.6, contrast=6.7),
    crowded=dict(area=0.3, count=4.5, side=3.5),
)

model = dict(
    type="mmicl.TagDetector",
    num_classes=20,
    half_precision=True,
    backbone=_base_.proposer.backbone,
    neck=dict(type="mmicl.LinearNeck", out_channels=128),
    roi_head=dict(
        type="mmicl.RefinementRoIHead",
        extractor=dict(type="mmicl.RoIExtractor", roi_layer=dict(type="AveragePool", output_size=3)),
        embedding=dict(type="mmicl.RoIEmbedding", width=512),
        geometry=True,
        second_look=256,
        base_head=False,  # the seeds take its place
        refinement=dict(loss_weights=[1], regression="shared"),  # further heads, taught by the first, add nothing
    ),
    test_cfg=dict(nms=dict(type="mmicl.SoftNMS", sigma=0.5), score_thr=1e-5, nms_pre=1000, max_per_img=100),
)

__features = dict(type="mmicl.LoadFeatures", scales=[_base_.proposer.scale], divisor=_base_.proposer.divisor)
__annotate = dict(type="mmdet.LoadAnnotations")  # after the resize, so that the boxes stay in the original image
__pack = dict(type="mmicl.PackTaggedInputs")
__load = dict(type="LoadImageFromFile")  # for mmdet's inferencer, which takes the test pipeline and has no store
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            __features,
            dict(type="mmicl.LoadSeeds", sources=[__cue]),
            dict(
                type="mmicl.PasteInstances", prob=0.6, min_source=4, max_anchor=22, free_sides=(3, 12), max_covered=0.35
            ),
            dict(type="mmdet.RandomFlip", prob=0.5),
            __pack,
        ]
    )
)
val_dataloader = dict(dataset=dict(pipeline=[__features, __annotate, __pack]))
test_dataloader = dict(dataset=dict(pipeline=[__load, __features, __annotate, __pack]))

# --tta: the image and its mirror
tta_model = dict(type="mmicl.ProposalAveragingTTA")
__flips = [dict(type="mmdet.RandomFlip", prob=0.0), dict(type="mmdet.RandomFlip", prob=1.0)]
tta_pipeline = [
    __load,
    dict(__features, type="mmicl.ResizeView"),
    dict(type="TestTimeAug", transforms=[__flips, [__annotate], [__pack]]),
]

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=3, val_interval=1000)  # scores after the last epoch
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="AdamW", weight_decay=0.05, fused=True))
