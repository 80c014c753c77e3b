Collections:
- Name: Retraining
Models:
- Name: faster-rcnn_r50_fpn_voc07
  In Collection: Retraining
  Config: configs/retrain/faster-rcnn_r50_fpn_voc07.py
