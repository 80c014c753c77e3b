Collections:
- Name: BriVL
  Paper:
    Title: 'WenLan: Bridging Vision and Language by Large-Scale Multi-Modal Pre-Training'
Models:
- Name: brivl_dinov2-s_flickr8k
  In Collection: BriVL
  Config: configs/brivl/brivl_dinov2-s_flickr8k.py
  Metadata:
    Training Time: 14.6 minutes
    Training Resources: 1 core of an AMD EPYC
    Command: mim train mmdet configs/brivl/brivl_dinov2-s_flickr8k.py --gpus 0
    Log: mmicl/zoo/brivl_dinov2-s_flickr8k-43300baf.log
  Results:
  - Task: Image-Text Retrieval
    Dataset: Flickr_8k.testImages
    Metrics:
      text-to-image R@1: 47.3
      image-to-text R@1: 64.1
  - Task: Image-Text Retrieval
    Dataset: Flickr_8k.devImages
    Metrics:
      text-to-image R@1: 47.9
      image-to-text R@1: 63.6
  Weights: mmicl/zoo/brivl_dinov2-s_flickr8k-43300baf.pth
