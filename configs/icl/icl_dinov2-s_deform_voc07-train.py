# icl_dinov2-s_voc07 with deformable RoI pooling.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(extractor=dict(roi_layer=dict(type="DeformRoIPool", sampling_ratio=2))))
