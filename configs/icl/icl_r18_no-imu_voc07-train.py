# Table 4, "w/o IMU": one vector for each class.
# Never trained to the end: see docs/paper.md.
_base_ = "./icl_r18_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(memory=dict(bank=dict(num_slots=1)))))
