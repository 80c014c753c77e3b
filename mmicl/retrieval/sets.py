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


class _SelfAttention(nn.Module):
    """A residual, pre-norm layer whose attention stays within each set. It starts out doing nothing."""

    def __init__(self, features: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, 3 * width))
        self.out = nn.Linear(width, features)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor, rows: Tensor, mask: Tensor) -> Tensor:
        """``rows`` and ``mask`` are (n, largest size): where each set's members are in ``x``, and which are real."""
        qkv = self.qkv(x.float()).index_select(0, rows.flatten()).float().view(*rows.shape, 3, self.heads, -1)
        with torch.autocast(x.device.type, enabled=False):
            queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
            mixed = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask[:, None, None])
        mixed = mixed.transpose(1, 2).flatten(0, 1).flatten(1).index_select(0, mask.flatten().nonzero()[:, 0])
        return x + self.out(F.pad(mixed, (0, 0, 0, len(x) - len(mixed))))


def _thinned(sets: Sets, share: float) -> Sets:
    """Without a random share of the members, but with each set's first."""
    members, sizes = sets
    keep = (torch.rand(len(members), device=sizes.device) >= share).index_fill_(0, sizes.cumsum(0) - sizes, True)
    return Sets(members[keep], torch.repeat_interleave(sizes)[keep].bincount())


class Tower(nn.Module):
    """Self-attention and a two-layer MLP for each member, and then the maximum over the set.

    BriVL's release takes the mean, before the MLP. The maximum keeps what only one region or one word says.

    Args:
        width: Of the queries, keys and values, over all ``heads``.
        layers: Of self-attention.
        hidden: Width of the MLP.
        out_features: L.
        drop_members: The share of a set that training leaves out.
    """

    def __init__(
        self,
        *,
        in_features: int,
        width: int,
        heads: int,
        layers: int,
        hidden: int,
        out_features: int,
        drop_members: float,
    ) -> None:
        super().__init__()
        self.out_features = out_features
        self.drop_members = drop_members
        self.layers = nn.ModuleList(_SelfAttention(in_features, width, heads) for _ in range(layers))
        self.mlp = nn.Sequential(nn.Linear(in_features, hidden), nn.ReLU(), nn.Linear(hidden, out_features))

    def forward(self, sets: Sets) -> Tensor:
        members, sizes = _thinned(sets, self.drop_members) if self.training else sets
        starts, steps = sizes.cumsum(0) - sizes, torch.arange(int(sizes.max()), device=sizes.device)
        mask = steps < sizes[:, None]
        x = F.pad(members, (0, 0, 0, -len(members) % ROW_MULTIPLE))
        for layer in self.layers:
            x = layer(x, (starts[:, None] + steps) * mask, mask)
        peaks = F.embedding_bag(torch.arange(len(members), device=x.device), self.mlp(x).float(), starts, mode="max")
        return F.normalize(peaks, dim=1)
