"""A batch for heads that learn from seeds, and the choice of the boxes that a step trains on."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.structures import DetDataSample
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmicl.features import Features
from mmicl.ops.boxes import clip_boxes, pairwise_iou
from mmicl.registry import TASK_UTILS

from .structures import MinedBoxes


def _padded(rows: Sequence[Tensor]) -> Tensor:
    """(B, n, ...) with zeros at the ends, and n at least 1."""
    return pad_sequence([*rows, rows[0].new_zeros(1, *rows[0].shape[1:])], batch_first=True)[:-1]


class SeededBatch(NamedTuple):
    """B images as whole tensors. Padding is zero, and a box of zeros overlaps nothing."""

    maps: Tensor  # (B, D, H, W)
    sizes: Tensor  # (B, 2) each image's width and height
    seeds: MinedBoxes  # (B, S, ...)
    real: Tensor  # the places, among the B * S, of the seeds that are not padding
    originals: Tensor  # (B, n, 4) the seeds and then the decoys
    counts: Tensor  # (B,) how many of those there are
    tags: Tensor  # those of all the images
    unknown: Tensor  # (B, C) bool
    proposals: Tensor | None  # (B, R, 4), if the images bring any

    @classmethod
    def collate(cls, features: Sequence[Features], samples: Sequence[DetDataSample], num_classes: int) -> "SeededBatch":
        """On the features' device. All that a step needs to know of the images' differing sizes is counted here."""
        cells = [each.levels[0][0].movedim(0, 2) for each in features]
        maps = cells[0].new_zeros(len(cells), *map(max, zip(*(each.shape for each in cells))), dtype=torch.float32)
        unknown = torch.zeros(len(cells), num_classes, dtype=torch.bool)
        for number, (each, sample) in enumerate(zip(cells, samples)):
            maps[number, : each.shape[0], : each.shape[1]] = each
            unknown[number, sample.get("unknown", [])] = True
        seeds = [sample.seeds for sample in samples]
        boxes, labels, weights = (_padded(field).to(maps.device) for field in list(zip(*seeds))[:3])
        originals = [torch.cat([sample.seeds.boxes, sample.decoys]) for sample in samples]
        rest = dict(
            sizes=torch.tensor([each.view.shape[::-1] for each in features]).float(),
            real=_padded([torch.ones_like(each.labels) for each in seeds]).flatten().nonzero()[:, 0],
            originals=_padded(originals),
            counts=torch.tensor(list(map(len, originals))),
            tags=torch.cat([*(sample.tags for sample in samples), *(each.labels for each in seeds)]).unique(),
            unknown=unknown,
        )
        given = [sample.proposals.bboxes for sample in samples if "proposals" in sample]
        return cls(
            maps=maps.movedim(3, 1),
            seeds=MinedBoxes(boxes, labels, weights),
            proposals=_padded(given).to(maps.device) if given else None,
            **{name: values.to(maps.device) for name, values in rest.items()},
        )

    def side_by_side(self, proposals: Tensor) -> tuple[Tensor, MinedBoxes]:
        """(B, R, 4) proposals and the real seeds as those of one image, in which the batch's lie side by side.

        No box of one overlaps any of another, so the parts that work on one image serve a batch as they are.
        """
        shifts = (self.sizes.amax() + 1) * torch.arange(len(proposals), device=proposals.device)[:, None, None]
        seeds = self.seeds._replace(boxes=self.seeds.boxes + shifts)
        return (proposals + shifts).flatten(0, 1), MinedBoxes(*(field.flatten(0, 1)[self.real] for field in seeds))


@TASK_UTILS.register_module()
class SeedProposalSampler:
    """Picks a training step's proposals at random, favouring those near the seeds, and adds jittered copies of the
    seeds and decoys, so that even an object that no proposal fits has positives.

    Args:
        count: Boxes in all, for each image.
        jittered: How many of them are copies.
        jitter: Standard deviation of a copy's edges, as a share of the box's size.
        near_iou: Above this a proposal is near.
        near_odds: How many times as likely to be picked it then is.
    """

    def __init__(self, *, count: int, jittered: int, jitter: float, near_iou: float = 1, near_odds: float = 1) -> None:
        self.count = count
        self.jittered = jittered
        self.jitter = jitter
        self.near_iou = near_iou
        self.near_odds = near_odds

    def __call__(self, proposals: Tensor, odds: Tensor, batch: SeededBatch) -> Tensor:
        """(B, count, 4), of (B, R, 4) proposals that have these (B, R) odds of being picked."""
        near = pairwise_iou(batch.seeds.boxes, proposals).amax(1) > self.near_iou
        odds = odds.where(~near, odds * self.near_odds)
        # A race of exponential times draws without replacement, and unlike multinomial does not wait for the host.
        order = (odds / torch.empty_like(odds).exponential_()).topk(min(self.count, odds.shape[1])).indices
        turns = torch.arange(self.count, device=odds.device) % (odds > 0).sum(1, keepdim=True).clamp(1, order.shape[1])
        picked = proposals.take_along_dim(order.gather(1, turns)[..., None], 1)  # too few proposals are repeated

        which = (torch.rand(len(odds), self.jittered, device=odds.device) * batch.counts[:, None]).long()
        copies = batch.originals.take_along_dim(which[..., None], 1)
        copies = copies + torch.randn_like(copies) * self.jitter * (copies[..., 2:] - copies[..., :2]).repeat(1, 1, 2)
        first = self.count - self.jittered
        copies = copies.where(batch.counts[:, None, None] > 0, picked[:, first:])
        boxes = clip_boxes(torch.cat([picked[:, :first], copies], 1), batch.sizes[:, None])
        return torch.cat([boxes[..., :2], boxes[..., 2:].maximum(boxes[..., :2] + 1)], 2)
