"""The layers of a tower: from sets of vectors, an image's regions or a text's tokens, to one unit vector each."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROW_MULTIPLE = 256  # rows are padded to this, so that the CPU reuses a few compiled matrix kernels


class Sets(NamedTuple):
    """n sets, one after the other, so that no work goes into padding."""

    members: Tensor  # (sum of sizes, D)
    sizes: Tensor  # (n,)

    @staticmethod
    def join(parts: Iterable["Sets"]) -> "Sets":
        return Sets(*map(torch.cat, zip(*parts)))


class _Block(nn.Module):
    """A pre-norm Transformer layer whose attention stays within each set."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, x: Tensor, rows: Tensor, mask: Tensor) -> Tensor:
        """``rows`` and ``mask`` are (n, largest size): where each set's members are in ``x``, and which are real."""
        qkv = self.qkv(x).index_select(0, rows.flatten()).float().view(*rows.shape, 3, self.heads, -1)
        with torch.autocast(x.device.type, enabled=False):
            mixed = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), attn_mask=mask[:, None, None])
        mixed = mixed.transpose(1, 2).flatten(0, 1).flatten(1).index_select(0, mask.flatten().nonzero()[:, 0])
        x = x + self.out(F.pad(mixed, (0, 0, 0, len(x) - len(mixed))))
        return x + self.mlp(x)


class Tower(nn.Module):
    """A projection, self-attention, a mean and a two-layer MLP.

    Args:
        layers: Of self-attention.
        hidden: Width of the MLPs.
        drop_members: In training, the share of a set's members that the mean leaves out.
    """

    def __init__(
        self, *, in_features: int, width: int, heads: int, layers: int, hidden: int, drop_members: float = 0.0
    ) -> None:
        super().__init__()
        self.drop_members = drop_members
        self.project = nn.Linear(in_features, width)
        self.blocks = nn.ModuleList(_Block(width, heads, hidden) for _ in range(layers))
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, sets: Sets) -> Tensor:
        members, sizes = sets
        steps = torch.arange(int(sizes.max()), device=sizes.device)
        mask = steps < sizes[:, None]
        rows = ((sizes.cumsum(0) - sizes)[:, None] + steps) * mask
        x = self.project(F.pad(members, (0, 0, 0, -len(members) % ROW_MULTIPLE)))
        for block in self.blocks:
            x = block(x, rows, mask)
        mean = F.embedding_bag(torch.arange(len(members), device=x.device), x.float(), sizes.cumsum(0) - sizes)
        return F.normalize(self.mlp(mean).float(), dim=1)
