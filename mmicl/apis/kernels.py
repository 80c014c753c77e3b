"""Compile what ``mmicl detect`` runs in numba, which keeps it on disk. ``mmicl setup`` runs this module."""

import torch

from mmicl.ops.attention import attend
from mmicl.registry import TASK_UTILS

from .recipe import default_config

if __name__ == "__main__":
    attend(*torch.rand(3, 1, 4, 4).bfloat16(), scale=1.0)
    maps = torch.rand(1, 8, 4, 4), torch.rand(1, 4, 4, 4), torch.rand(1, 3, 16, 16)
    TASK_UTILS.build(default_config().proposer.grouping)(maps, (56, 56))
