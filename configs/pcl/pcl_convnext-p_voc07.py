# The light recipe, with PCL's miner on OICR's heads and loss.
_base_ = "../oicr/oicr_convnext-p_voc07.py"

__miner = dict(type="mmicl.ClusterCentreMiner", clusters=3, graph_iou=0.4, max_centres=5)
model = dict(roi_head=dict(refinement=dict(miner=__miner)))
