# The light recipe, with MIST's miner and box regression, and without its Concrete DropBlock.
_base_ = "../oicr/oicr_convnext-p_voc07.py"

__miner = dict(type="mmicl.TopShareMiner", share=0.15, nms_iou=0.2)
model = dict(roi_head=dict(refinement=dict(miner=__miner, regression="per_class", regression_weight=0.1)))
