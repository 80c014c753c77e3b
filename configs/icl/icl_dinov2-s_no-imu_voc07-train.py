# icl_dinov2-s_voc07 without IMU: one vector for each class.
_base_ = "./icl_dinov2-s_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(memory=dict(bank=dict(num_slots=1)))))
