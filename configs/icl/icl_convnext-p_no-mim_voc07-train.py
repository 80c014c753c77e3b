# Table 4, "w/o MIM".
_base_ = "./icl_convnext-p_voc07-train.py"

model = dict(roi_head=dict(refinement=dict(miner=dict(_delete_=True, type="mmicl.TopBoxMiner"))))
