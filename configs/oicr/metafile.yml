Collections:
- Name: OICR
  Paper:
    Title: Multiple Instance Detection Network with Online Instance Classifier Refinement
Models:
- Name: oicr_vgg16_voc07
  In Collection: OICR
  Config: configs/oicr/oicr_vgg16_voc07.py
  Metadata:
    Paper's Figures: 41.2 / 60.6
- Name: oicr_convnext-p_voc07
  In Collection: OICR
  Config: configs/oicr/oicr_convnext-p_voc07.py
  Metadata:
    Training Time: 4.8 minutes without caching features
    Training Resources: one thread of an AMD EPYC without bf16
    Command: mim train mmdet configs/oicr/oicr_convnext-p_voc07.py --gpus 0
    Log: mmicl/zoo/oicr_convnext-p_voc07-511521ca.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 29.8
  - Task: Object Detection
    Dataset: trainval
    Metrics:
      CorLoc: 45.8
  Weights: mmicl/zoo/oicr_convnext-p_voc07-511521ca.pth
