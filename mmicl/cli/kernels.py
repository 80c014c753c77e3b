"""Compile what detection and grouping run in numba, which keeps it on disk. ``mmicl setup`` runs this module."""

import torch

from mmicl.engine.recipe import shipped_config
from mmicl.ops.attention import attend
from mmicl.registry import TASK_UTILS

if __name__ == "__main__":
    attend(*torch.rand(3, 1, 4, 4).bfloat16(), scale=1.0)
    maps = dict(tokens=torch.rand(1, 8, 4, 4), keys=torch.rand(1, 4, 4, 4), colours=torch.rand(1, 3, 16, 16))
    TASK_UTILS.build(shipped_config().proposer.grouping)(maps, (56, 56))
