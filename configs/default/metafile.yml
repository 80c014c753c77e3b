Collections:
- Name: mmicl
Models:
- Name: mmicl_dinov2-s_voc07
  In Collection: mmicl
  Config: configs/default/mmicl_dinov2-s_voc07.py
  Metadata:
    Paper's Figures: 55.4 / 74.0
    Training Time: 20.3 minutes without caching features
    Training Resources: one thread of an AMD EPYC, with less than a core to itself
    Command: mim train mmdet configs/default/mmicl_dinov2-s_voc07.py --gpus 0
    Log: mmicl/zoo/mmicl_dinov2-s_voc07-a70a8ce2.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 69.4
      COCO-style AP: 30.2
  - Task: Object Detection
    Dataset: trainval
    Metrics:
      CorLoc: 81.4
  Weights: mmicl/zoo/mmicl_dinov2-s_voc07-a70a8ce2.pth
