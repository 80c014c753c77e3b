# The built-in proposals. The recipes on a frozen ViT share this backbone with their heads.
proposer = dict(
    type="mmicl.RegionProposer",
    scale=(504, 504),
    divisor=14,
    backbone=dict(
        type="mmicl.ViT",
        arch="vit_small_patch14_reg4_dinov2",
        weights="timm/vit_small_patch14_reg4_dinov2.lvd142m@c04b5193082a8d5b0c4856c7937384a48136c5de",
        key_channels=64,  # splits instances as well as all 384 do
    ),
    grouping=dict(
        type="mmicl.RegionGrouping",
        step=2.4,
        hierarchies=[
            dict(keys=1.0, colours=2.0, size_power=0.7),
            dict(tokens=1.0, colours=3.0, size_power=0.5),
            dict(keys=0.9, tokens=0.4, colours=2.0, size_power=0.3),
        ],
        pair_penalty=1.5,
        slender_penalty=0.5,
        max_iou=0.75,  # higher finds more objects at IoU 0.7, and fewer at 0.5
        max_proposals=1000,
    ),
)
