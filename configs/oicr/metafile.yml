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
