# The light recipe, with OICR's heads.
# Never trained to the end: see docs/paper.md.
_base_ = "../wsddn/wsddn_r18_voc07.py"

model = dict(
    roi_head=dict(
        refinement=dict(
            loss_weights=[60, 20, 20],  # the usual 3, 1, 1 against a mean over the 20 classes, which Eq. 2 sums
            regression=None,
            miner=dict(type="mmicl.TopBoxMiner"),
            sampler=dict(type="mmicl.IoUSampler"),
        )
    )
)
