Collections:
- Name: PCL
  Paper:
    Title: 'PCL: Proposal Cluster Learning for Weakly Supervised Object Detection'
Models:
- Name: pcl_convnext-p_voc07
  In Collection: PCL
  Config: configs/pcl/pcl_convnext-p_voc07.py
