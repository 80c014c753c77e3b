Collections:
- Name: BriVL
  Paper:
    Title: 'WenLan: Bridging Vision and Language by Large-Scale Multi-Modal Pre-Training'
Models:
- Name: brivl_dinov2-s_flickr8k
  In Collection: BriVL
  Config: configs/brivl/brivl_dinov2-s_flickr8k.py
