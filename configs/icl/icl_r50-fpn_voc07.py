# Not trained to the end: see docs/model_zoo.md.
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
    neck=dict(type="mmdet.FPN", in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=4),
    roi_head=dict(
        extractor=dict(out_channels=256, featmap_strides=[4, 8, 16, 32]),
        embedding=dict(in_features=256 * 7 * 7, width=1024, vgg_weights=None),
    ),
)
