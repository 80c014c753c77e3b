# The ICL paper's baseline.
# Not trained to the end: see docs/paper.md.
_base_ = "../wsddn/wsddn_vgg16_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            loss_weights=[1, 1, 1],  # K = 3
            regression=None,
            miner=dict(type="mmicl.TopBoxMiner"),
            sampler=dict(type="mmicl.IoUSampler"),
        )
    )
)

# Eq. 2 sums over the classes and Eq. 3 averages over the proposals, so the classifiers need ten times the rate.
__rates = dict(weight=dict(lr_mult=10), bias=dict(lr_mult=20, decay_mult=0))
__keys = {f"refinement.heads.{k}.classify.{name}": __rates[name] for k in range(3) for name in __rates}
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=__keys))
