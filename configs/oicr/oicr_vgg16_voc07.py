# The ICL paper's baseline.
# Not trained to the end: see docs/model_zoo.md.
_base_ = "../wsddn/wsddn_vgg16_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            loss_weights=[3, 1, 1],  # K = 3. WSDDN's scores, which weigh the first head's loss, are small.
            regression=None,
            miner=dict(type="mmicl.TopBoxMiner"),
            sampler=dict(type="mmicl.IoUSampler"),
        )
    )
)
