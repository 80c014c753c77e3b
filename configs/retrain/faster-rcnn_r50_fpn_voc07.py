# A stock Faster R-CNN, trained on boxes that mmicl made from VOC07's tags. Not trained to the end. First run:
#   mmicl detect icl_dinov2-s_voc07 data/VOCdevkit/VOC2007/JPEGImages \
#       --tags data/VOCdevkit/VOC2007/ImageSets/Main/trainval.txt --out data/voc07_boxes.json
# For the boxes.json of `mmicl fit`, change the two paths, the classes and their number.
_base_ = "mmdet::pascal_voc/faster-rcnn_r50_fpn_1x_voc0712.py"

__names = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person pottedplant "
    "sheep sofa train tvmonitor"
)
model = dict(roi_head=dict(bbox_head=dict(num_classes=20)))
train_dataloader = dict(
    dataset=dict(
        dataset=dict(
            _delete_=True,
            type="CocoDataset",
            ann_file="data/voc07_boxes.json",
            data_prefix=dict(img="data/VOCdevkit/VOC2007/JPEGImages/"),
            metainfo=dict(classes=__names.split()),
            # mmicl's loader turns photos upright, as its boxes are.
            pipeline=[dict(type="mmicl.LoadImageFromFile"), *_base_.train_pipeline[1:]],
        )
    )
)
# Or torch's safe loading would refuse the checkpoints.
default_hooks = dict(checkpoint_format=dict(type="mmicl.CheckpointFormatHook"))
