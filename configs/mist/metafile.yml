Collections:
- Name: MIST
  Paper:
    Title: Instance-aware, Context-focused, and Memory-efficient Weakly Supervised Object Detection
Models:
- Name: mist_convnext-p_voc07
  In Collection: MIST
  Config: configs/mist/mist_convnext-p_voc07.py
