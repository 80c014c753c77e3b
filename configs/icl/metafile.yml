Collections:
- Name: ICL
  Paper:
    Title: Instance-Level Contrastive Learning for Weakly Supervised Object Detection
Models:
- Name: icl_dinov2-s_voc07
  In Collection: ICL
  Config: configs/icl/icl_dinov2-s_voc07.py
  Metadata:
    Paper's Figures: 55.4 / 74.0
    Training Time: 17.2 minutes
    Training Resources: 2 cores of an AMD EPYC
    Command: mim train mmdet configs/icl/icl_dinov2-s_voc07.py --gpus 0
    Log: mmicl/zoo/icl_dinov2-s_voc07-673e1296.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 69.8
      COCO-style AP: 31.0
  Weights: mmicl/zoo/icl_dinov2-s_voc07-673e1296.pth
- Name: icl_dinov2-s_no-memory_voc07
  In Collection: ICL
  Config: configs/icl/icl_dinov2-s_no-memory_voc07.py
  Metadata:
    Training Time: 8.0 minutes without caching features
    Training Resources: 1 core of an AMD EPYC
    Command: mim train mmdet configs/icl/icl_dinov2-s_no-memory_voc07.py --gpus 0
    Log: mmicl/zoo/icl_dinov2-s_no-memory_voc07-99fa7c7e.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 69.1
  Weights: mmicl/zoo/icl_dinov2-s_no-memory_voc07-99fa7c7e.pth
- Name: icl_vgg16_voc07
  In Collection: ICL
  Config: configs/icl/icl_vgg16_voc07.py
  Metadata:
    Paper's Figures: 55.4 / 74.0
- Name: icl_vgg16_no-imu_voc07
  In Collection: ICL
  Config: configs/icl/icl_vgg16_no-imu_voc07.py
  Metadata:
    Paper's Figures: 53.6 / 72.9
- Name: icl_vgg16_no-mim_voc07
  In Collection: ICL
  Config: configs/icl/icl_vgg16_no-mim_voc07.py
  Metadata:
    Paper's Figures: 49.7 / 69.6
- Name: icl_vgg16_no-mps_voc07
  In Collection: ICL
  Config: configs/icl/icl_vgg16_no-mps_voc07.py
  Metadata:
    Paper's Figures: 52.9 / 71.4
- Name: icl_vgg16_voc12
  In Collection: ICL
  Config: configs/icl/icl_vgg16_voc12.py
  Metadata:
    Paper's Figures: 50.1 / 70.4
- Name: icl_vgg16_coco
  In Collection: ICL
  Config: configs/icl/icl_vgg16_coco.py
- Name: icl_r50-c4_voc07
  In Collection: ICL
  Config: configs/icl/icl_r50-c4_voc07.py
- Name: icl_r50-fpn_voc07
  In Collection: ICL
  Config: configs/icl/icl_r50-fpn_voc07.py
- Name: icl_swin-t-fpn_voc07
  In Collection: ICL
  Config: configs/icl/icl_swin-t-fpn_voc07.py
- Name: icl_convnext-p_voc07
  In Collection: ICL
  Config: configs/icl/icl_convnext-p_voc07.py
  Metadata:
    Training Time: 7.8 minutes without caching features
    Training Resources: one thread of an AMD EPYC without bf16
    Command: mim train mmdet configs/icl/icl_convnext-p_voc07.py --gpus 0
    Log: mmicl/zoo/icl_convnext-p_voc07-3098ef78.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 30.2
  - Task: Object Detection
    Dataset: trainval
    Metrics:
      CorLoc: 46.3
  Weights: mmicl/zoo/icl_convnext-p_voc07-3098ef78.pth
