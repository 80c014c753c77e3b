"""Seeds for small and crowded objects: the class-agnostic boxes in which a class's map is high, and low all around."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.features import Features
from mmicl.features.tiles import tiles
from mmicl.ops import average_roi_pool
from mmicl.ops.boxes import areas, clip_boxes, shared_area

from .records import Seeds

WINDOW = 48  # cells; a larger map is grouped in tiles
MAX_SEEDS = 100  # of a class in a photo
MAX_SHARED = 0.35  # of the smaller of two seeds


def _proposals(features: Features, strength: Tensor, grouping: Callable) -> tuple[Tensor, Tensor]:
    """Boxes in cells and their scores, from the tiles in which (H, W, T) maps are anywhere above 0."""
    found = [(torch.zeros(0, 4), torch.zeros(0))]
    for rows, columns in tiles(strength.shape[0], strength.shape[1], WINDOW):
        if strength[rows.core, columns.core].any():
            tile = features.crop(rows.whole, columns.whole)
            proposals = grouping(tile.maps, tile.levels[0].shape[2:])
            boxes = proposals.bboxes + torch.tensor([columns.whole.start, rows.whole.start] * 2)
            x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
            own = (columns.core.start <= x) & (x < columns.core.stop) & (rows.core.start <= y) & (y < rows.core.stop)
            found.append((boxes[own], proposals.scores[own]))
    return tuple(map(torch.cat, zip(*found)))  # type: ignore[return-value]


def box_contrast(strength: Tensor, boxes: Tensor, *, margin: float, ring_weight: float) -> Tensor:
    """(R, T): the mean of (H, W, T) maps in each box, less that in a ring as wide as ``margin`` of it, or a cell."""
    reach = (margin * (boxes[:, 2:] - boxes[:, :2])).clamp(min=1)
    outer = clip_boxes(boxes + torch.cat([-reach, reach], 1), torch.tensor(strength.shape[1::-1]))
    inside, around = (
        average_roi_pool(strength.movedim(2, 0)[None], F.pad(each, (1, 0)), 1, 1)[..., 0, 0] for each in (boxes, outer)
    )
    small, large = areas(boxes)[:, None], areas(outer)[:, None]
    return inside - ring_weight * (around * large - inside * small) / (large - small).clamp(min=0.1)


def _apart(boxes: Tensor, scores: Tensor, least: float) -> list[int]:
    """The best boxes that hardly overlap, down to a share of the best score."""
    order = scores.argsort(descending=True)
    order, kept = order[scores[order] > least * scores.amax()], list[int]()
    while len(order) and len(kept) < MAX_SEEDS:
        kept.append(int(order[0]))
        shared, sizes = shared_area(boxes[order[:1]], boxes[order])[0], areas(boxes[order])
        order = order[1:][(shared < MAX_SHARED * sizes.minimum(sizes[0]))[1:]]
    return kept


def picked_seeds(
    features: Features,
    strength: Tensor,
    tags: Tensor,
    *,
    grouping: Callable,
    ramp: tuple[float, float],
    contrast: dict,
    rank_power: float,
    least: float,
) -> Seeds:
    """Seeds from (H * W, T) maps that run from 0 to 1.

    Args:
        grouping: Makes the boxes to pick from.
        ramp: A map counts as nothing up to the first value, and fully from the second.
        contrast: Settings of :func:`box_contrast`.
        rank_power: A box's score is its contrast times this power of the grouping's score.
        least: The share of a class's best score that a seed needs.
    """
    grid = features.levels[0].shape[2:]
    strength = ((strength.cpu() - ramp[0]) / (ramp[1] - ramp[0])).clamp(0, 1).unflatten(0, grid)
    boxes, ranks = _proposals(features, strength, grouping)
    if not len(boxes):
        return Seeds.none(features)
    scores = box_contrast(strength, boxes, **contrast) * ranks[:, None] ** rank_power
    rows = [_apart(boxes, column, least) for column in scores.T]
    boxes = boxes[[row for each in rows for row in each]]
    return Seeds.of_boxes(
        features,
        features.view.to_photo(boxes * features.stride("tokens")),
        tags.repeat_interleave(torch.tensor(list(map(len, rows)))),
    )
