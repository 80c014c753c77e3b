# The built-in proposals. The default recipe shares this backbone with its heads.
proposer = dict(
    type="mmicl.RegionProposer",
    scale=(504, 504),
    divisor=14,
    backbone=dict(
        type="mmicl.DINOv2",
        arch="vit_small_patch14_reg4_dinov2",
        weights="timm/vit_small_patch14_reg4_dinov2.lvd142m@c04b5193082a8d5b0c4856c7937384a48136c5de",
        key_block=9,  # of blocks 8 to 12, its keys give the highest recall by 5 points
        key_channels=64,  # splits instances as well as all 384 do
    ),
    grouping=dict(
        type="mmicl.RegionGrouping",
        hierarchies=[(1, 1.0), (1, 0.3), (0, 0.5)],  # keys in even regions, keys in uneven ones, tokens
        pair_penalty=3,
        max_iou=0.8,
        max_proposals=1000,
    ),
)
