# Table 4, "w/o IMU": one vector for each class.
# Not trained to the end: see docs/paper.md.
_base_ = "./icl_vgg16_voc07.py"

model = dict(roi_head=dict(refinement=dict(memory=dict(bank=dict(num_slots=1)))))
