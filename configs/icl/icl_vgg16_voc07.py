# The ICL paper as written.
# Not trained to the end: see docs/paper.md.
_base_ = "../oicr/oicr_vgg16_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            regression="per_class",
            miner=dict(type="mmicl.MemoryAwareMiner", memory_weight=0.1, score_thr=0.5, nms_iou=0.1),
            sampler=dict(type="mmicl.MemoryAwareSampler", drop_share=1 / 4),
            memory=dict(
                bank=dict(type="mmicl.MemoryBank", num_slots=5, momentum=0.9),
                loss=dict(type="mmicl.InstanceContrastiveLoss", temperature=0.2),
                score_thr=0.5,
                nms_iou=0.1,
            ),
        )
    )
)
custom_hooks = [dict(type="mmicl.ICLMemoryHook")]
