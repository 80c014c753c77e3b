Collections:
- Name: mmicl
Models:
- Name: mmicl_dinov2-s_voc07
  In Collection: mmicl
  Config: configs/default/mmicl_dinov2-s_voc07.py
  Metadata:
    Paper's Figures: 55.4 / 74.0
