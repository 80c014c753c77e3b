# ICL's memory, MIM and MPS on a frozen DINOv2-S, with the built-in proposals, taught by the default recipe's seeds.
_base_ = "../_base_/seeded.py"

model = dict(
    grouping=_base_.proposer.grouping,
    proposal_sampler=dict(
        type="mmicl.SeedProposalSampler", count=256, jittered=64, jitter=0.12, near_iou=0.3, near_odds=4
    ),
    roi_head=dict(
        refinement=dict(
            weigher=dict(type="mmicl.SeedWeigher", near_iou=0.6, memory_share=0.5, temperature=0.1, momentum=0.98),
            sampler=dict(type="mmicl.MemoryAwareSampler", drop_share=1 / 4, near_iou=0.4, min_iou=None),
            memory=dict(
                bank=dict(type="mmicl.MemoryBank", num_slots=5, momentum=0.9),
                loss=dict(type="mmicl.InstanceContrastiveLoss", temperature=0.2, loss_weight=0.1),
                score_thr=0.5,
                nms_iou=0.1,
            ),
        ),
    ),
)
custom_hooks = [dict(type="mmicl.ICLMemoryHook")]

__grouped = dict(type="mmicl.GroupProposals")
_base_.train_dataloader.dataset.pipeline.insert(-2, __grouped)
_base_.val_dataloader.dataset.pipeline.insert(-2, __grouped)
_base_.test_dataloader.dataset.pipeline.insert(-2, __grouped)

optim_wrapper = dict(optimizer=dict(lr=5e-4))
param_scheduler = [dict(type="PolyLR", power=1, by_epoch=False)]  # down to 0 at the last step
