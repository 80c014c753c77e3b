# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmdet.ResNet",
        depth=50,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
        frozen_stages=1,  # 3 freezes all of it, which allows mmicl.LoadFeatures
        norm_cfg=dict(type="BN", requires_grad=False),
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet50"),
    ),
    roi_head=dict(embedding=dict(width=1024, vgg_weights=None)),
)
