Collections:
- Name: WSDDN
  Paper:
    Title: Weakly Supervised Deep Detection Networks
Models:
- Name: wsddn_vgg16_voc07
  In Collection: WSDDN
  Config: configs/wsddn/wsddn_vgg16_voc07.py
  Metadata:
    Paper's Figures: 34.8 / 53.5
- Name: wsddn_convnext-p_voc07
  In Collection: WSDDN
  Config: configs/wsddn/wsddn_convnext-p_voc07.py
  Metadata:
    Training Time: 4.4 minutes without caching features
    Training Resources: one thread of an AMD EPYC without bf16
    Command: mim train mmdet configs/wsddn/wsddn_convnext-p_voc07.py --gpus 0
    Log: mmicl/zoo/wsddn_convnext-p_voc07-a6b9730a.log
  Results:
  - Task: Object Detection
    Dataset: test
    Metrics:
      mAP: 25.6
  - Task: Object Detection
    Dataset: trainval
    Metrics:
      CorLoc: 44.8
  Weights: mmicl/zoo/wsddn_convnext-p_voc07-a6b9730a.pth
