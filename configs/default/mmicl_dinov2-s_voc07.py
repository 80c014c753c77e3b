# The default recipe, which `mmicl fit` runs too. Seeds teach a dense first stage and one refinement head, in batches.
_base_ = "../_base_/seeded.py"

model = dict(
    proposer=dict(
        type="mmicl.DenseProposer",
        width=48,  # 32 is less accurate
        dilations=[1, 2, 4],
        bands=[(2.5, 1), (5, 1), (10, 2), (22, 3)],
        octaves=0.8,
        seed_weight=0.3,
        least_odds=0.005,
        count=500,
        prior=dict(sure=0.4, power=0.25),
    ),
    proposal_sampler=dict(type="mmicl.SeedProposalSampler", count=64, jittered=32, jitter=0.12),
    roi_head=dict(
        second_move=False,  # the second score is of the box as the first look left it
        refinement=dict(
            weigher=dict(type="mmicl.SeedWeigher", near_iou=0.6, momentum=0.9),
            sampler=dict(type="mmicl.IoUSampler", apart_weight=1),
        ),
    ),
    test_cfg=dict(nms=dict(sigma=0.4), nms_pre=2000),
)

# Upright photos are batched apart from wide ones, so that little is padding.
train_dataloader = dict(batch_size=4, batch_sampler=dict(type="mmdet.AspectRatioBatchSampler"))
optim_wrapper = dict(optimizer=dict(lr=1.4e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.03, end=60, by_epoch=False),
    dict(type="PolyLR", power=1, by_epoch=False),  # down to 0 at the last step
]
default_hooks = dict(
    logger=dict(interval=50),
    drawn_boxes=dict(type="mmicl.DrawnBoxesHook", trust=0.5, shares=(0.6, 0.2), least=0.8),
)
log_processor = dict(window_size=50)
