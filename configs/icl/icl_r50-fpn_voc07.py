# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmdet.ResNet",
        depth=50,
        frozen_stages=1,  # 4 freezes all of it, which allows mmicl.LoadFeatures
        norm_cfg=dict(type="BN", requires_grad=False),
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50"),
    ),
    neck=dict(type="mmdet.FPN", out_channels=256, num_outs=4),
    roi_head=dict(embedding=dict(width=1024, vgg_weights=None)),
)
