# The light recipe, with ICL's heads and memory.
_base_ = "../oicr/oicr_convnext-p_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            regression="per_class",
            regression_weight=0.1,  # at 1, this and the contrastive loss crowd out the classifiers
            miner=dict(type="mmicl.MemoryAwareMiner", memory_weight=0.1, score_thr=0.5, nms_iou=0.1),
            # Eq. 12's lower bound of 0.1 needs thousands of proposals: see docs/paper.md.
            sampler=dict(type="mmicl.MemoryAwareSampler", drop_share=1 / 4, near_iou=0.4, min_iou=None),
            memory=dict(
                bank=dict(type="mmicl.MemoryBank", num_slots=5, momentum=0.9),
                loss=dict(type="mmicl.InstanceContrastiveLoss", temperature=0.2, loss_weight=0.1),
                score_thr=0.5,
                nms_iou=0.1,
            ),
        )
    )
)
custom_hooks = [dict(type="mmicl.ICLMemoryHook")]
