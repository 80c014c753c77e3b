# Not trained to the end: see docs/paper.md.
_base_ = "./icl_r50-fpn_voc07.py"

__weights = "https://github.com/SwinTransformer/storage/releases/download/v1.0.0/swin_tiny_patch4_window7_224.pth"
model = dict(
    backbone=dict(
        _delete_=True,
        type="mmdet.SwinTransformer",
        drop_path_rate=0.2,
        convert_weights=True,
        init_cfg=dict(type="Pretrained", checkpoint=__weights),
    ),
)
