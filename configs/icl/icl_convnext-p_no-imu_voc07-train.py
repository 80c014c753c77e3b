# Table 4, "w/o IMU": one vector for each class.
_base_ = "./icl_convnext-p_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(memory=dict(bank=dict(num_slots=1)))))
