Collections:
- Name: mmicl
Models:
- Name: mmicl_dinov2-s_voc07
  In Collection: mmicl
  Config: configs/default/mmicl_dinov2-s_voc07.py
  Metadata:
    Paper's Figures: 55.4 / 74.0
    Training Time: 18.5 minutes without caching features
    Training Resources: one thread of an AMD EPYC without bf16, on a busy machine
    Command: mim train mmdet configs/default/mmicl_dinov2-s_voc07.py --gpus 0
    Log: mmicl/zoo/mmicl_dinov2-s_voc07-86319be2.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 68.5
      COCO-style AP: 30.5
  - Task: Object Detection
    Dataset: trainval
    Metrics:
      CorLoc: 80.9
  Weights: mmicl/zoo/mmicl_dinov2-s_voc07-86319be2.pth
