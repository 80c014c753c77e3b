Collections:
- Name: PCL
  Paper:
    Title: 'PCL: Proposal Cluster Learning for Weakly Supervised Object Detection'
Models:
- Name: pcl_r18_voc07
  In Collection: PCL
  Config: configs/pcl/pcl_r18_voc07.py
