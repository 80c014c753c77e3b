# The light recipe, with OICR's heads.
_base_ = "../wsddn/wsddn_convnext-p_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            loss_weights=[
                10,
                10,
                10,
            ],  # with 1 the fc layers serve WSDDN alone; with 60 they leave it too weak a teacher
            regression=None,
            miner=dict(type="mmicl.TopBoxMiner"),
            sampler=dict(type="mmicl.IoUSampler"),
        )
    )
)

# As in OICR's own code.
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys={f"refinement.heads.{k}.classify": dict(lr_mult=10) for k in range(3)})
)
