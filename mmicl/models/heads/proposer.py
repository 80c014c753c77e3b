"""A first stage that learns from the seeds where objects may be."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.models.seeded import SeededBatch
from mmicl.ops.boxes import areas, clip_boxes, paired_iou
from mmicl.registry import MODELS

MIN_REACH = 0.6  # cells from a seed's centre, so that even the smallest holds the centre of a cell
MAX_LOG_DISTANCE = 3


class Candidates(NamedTuple):
    """A box for each of A anchors. An anchor is a cell, and the size of the objects that it looks for."""

    logits: Tensor  # (B, A)
    boxes: Tensor  # (B, A, 4), in pixels
    inside: Tensor  # (B, A) bool, false on a batch's padding
    anchors: Tensor  # (A, 3) x, y and side, in pixels


@MODELS.register_module()
class DenseProposer(nn.Module):
    """Each cell says how far the edges of its object are, as in FCOS, and how sure it is. It does so once for each of
    several sizes: with one box a cell, nothing is proposed inside of what the seeds took for one object.

    Args:
        layout: The map's ``out_channels`` and ``featmap_strides``.
        width: Of the convolutions.
        dilations: One for each residual 3x3 convolution.
        bands: For each size, in cells: its side, and the step between the cells that look for it.
        octaves: A seed teaches the bands whose side is within this many doublings of its own.
        seed_weight: Of a second objectness loss, in which each seed counts alike, however few cells it has.
        least_odds: Of an anchor's being picked for a training step, beside its objectness.
        count: Proposals at test time.
        prior: The scores of a proposal whose objectness is below ``sure`` shrink by that ratio to the ``power``.
    """

    def __init__(
        self,
        *,
        layout: dict,
        width: int,
        dilations: Sequence[int],
        bands: Sequence[tuple[float, int]],
        octaves: float,
        seed_weight: float,
        least_odds: float,
        count: int,
        prior: dict,
    ) -> None:
        super().__init__()
        self.stride = layout["featmap_strides"][0]
        self.bands = bands
        self.octaves = octaves
        self.seed_weight = seed_weight
        self.least_odds = least_odds
        self.count = count
        self.prior = prior
        self.narrow = nn.Linear(layout["out_channels"], width)
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, padding=each, dilation=each) for each in dilations)
        self.output = nn.Linear(width, 5 * len(bands))
        nn.init.normal_(self.output.weight, std=0.01)
        self.output.bias.data = torch.tensor([-3.0, 0, 0, 0, 0]).repeat(len(bands))

    def _by_band(self, cells: Tensor) -> Tensor:
        """(B, H, W, bands, n) to (B, A, n)."""
        grids = (cells[:, ::step, ::step, band] for band, (_, step) in enumerate(self.bands))
        return torch.cat([each.flatten(1, 2) for each in grids], 1)

    def forward(self, maps: Tensor, sizes: Tensor) -> Candidates:
        """From a (B, D, H, W) map of images whose widths and heights are the (B, 2) ``sizes``."""
        rows, columns = (torch.arange(side, device=maps.device) + 0.5 for side in maps.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2) * self.stride
        inside = (centres < sizes[:, None, None]).all(3, keepdim=True)
        x = self.narrow(maps.movedim(1, 3)) * inside  # padding stays zero, as it is around an image that is alone
        for convolution in self.convolutions:
            x = x + convolution(x.relu().movedim(3, 1)).movedim(1, 3) * inside
        outputs = self._by_band(self.output(x.relu()).float().unflatten(3, (-1, 5)))
        anchors = torch.stack([F.pad(centres, (0, 1), value=side * self.stride) for side, _ in self.bands], 2)
        anchors = self._by_band(anchors[None])[0]
        distances = outputs[..., 1:].clamp(max=MAX_LOG_DISTANCE).exp() * anchors[:, 2:] / 2
        boxes = torch.cat([anchors[:, :2] - distances[..., :2], anchors[:, :2] + distances[..., 2:]], 2)
        inside = self._by_band(inside[:, :, :, None].expand(-1, -1, -1, len(self.bands), -1))[..., 0]
        return Candidates(outputs[..., 0], boxes, inside, anchors)

    def _centredness(self, anchors: Tensor, seeds: Tensor) -> Tensor:
        """(B, S, A): 1 at the centre of a seed and 0 from its edges on, for the anchors of about its size."""
        centres, halves = (
            (seeds[..., 2:, None] + seeds[..., :2, None]) / 2,
            (seeds[..., 2:, None] - seeds[..., :2, None]) / 2,
        )
        distances = ((anchors.T[:2] - centres) / halves.clamp(min=MIN_REACH * self.stride)).square().amax(2)
        sides = areas(seeds).sqrt()[..., None]
        octave = sides.clamp(self.bands[0][0] * self.stride, self.bands[-1][0] * self.stride).log2()
        return (1 - distances).clamp(min=0) * ((octave - anchors[:, 2].log2()).abs() < self.octaves) * (sides > 0)

    def loss(self, maps: Tensor, batch: SeededBatch) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """The losses, all (B, A, 4) proposals, and their (B, A) odds of being picked for the RoI head."""
        logits, boxes, inside, anchors = self(maps, batch.sizes)
        centredness, owners = (self._centredness(anchors, batch.seeds.boxes) * inside[:, None]).max(1)
        totals = torch.zeros_like(batch.seeds.scores).scatter_add(1, owners, centredness).clamp(min=1e-3)
        shares = centredness * (batch.seeds.scores / totals).gather(1, owners) / max(len(batch.real), 1)
        iou, giou = paired_iou(boxes, batch.seeds.boxes.take_along_dim(owners[..., None], 1))
        errors = F.binary_cross_entropy_with_logits(logits, iou.detach() * centredness, reduction="none")
        losses = dict(
            loss_objectness=(errors * (inside / inside.sum() + self.seed_weight * shares)).sum(),
            loss_extent=((1 - giou) * shares).sum(),
        )
        odds = (logits.detach().sigmoid() + self.least_odds) * inside
        return losses, clip_boxes(boxes.detach(), batch.sizes[:, None]), odds

    def predict(self, maps: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """One image's best proposals, and the factor of each one's scores."""
        logits, boxes, _, _ = self(maps, size[None])
        logits, best = logits[0].topk(min(self.count, logits.shape[1]))
        return clip_boxes(boxes[0, best], size), (logits.sigmoid() / self.prior["sure"]).clamp(max=1) ** self.prior[
            "power"
        ]
