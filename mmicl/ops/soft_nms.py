"""Soft-NMS (Bodla et al.) in a fixed number of tensor operations, so that it runs on any device and can be traced."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .boxes import areas

# Up to so many boxes, all their decays at once cost a GPU less than the small kernels of each step.
MAX_TABULATED = dict(cuda=2048)


def overlap_table(boxes: Tensor, labels: Tensor) -> Tensor:
    """(7, R). With the far corner negated, one maximum gives an intersection. Labels overlap as boxes of side 1 do."""
    near = torch.cat([boxes[:, :2], labels[:, None].to(boxes.dtype)], 1)
    return (
        torch.cat([near, -boxes[:, 2:], -1 - near[:, 2:], areas(boxes)[:, None].clamp(min=1e-12)], 1).t().contiguous()
    )


def decays(table: Tensor, own: Tensor, *, method: str, sigma: float, iou_threshold: float) -> Tensor:
    """The factor by which a taken box, whose column of the table is ``own``, lowers each score. The two broadcast."""
    inner = torch.maximum(table[:6], own[:6])
    overlap = (inner[:3] + inner[3:]).clamp_(max=0).prod(0).neg_()
    iou = overlap / (table[6] + own[6]).sub_(overlap)
    return iou.square_().div_(-sigma).exp_() if method == "gaussian" else 1 - iou * (iou >= iou_threshold)


def take_best(left: Tensor, table: Tensor, **settings: Any) -> tuple[Tensor, Tensor, Tensor]:
    """One step: the (R,) scores that are left after it, and the (1,) row and score of the box that it took."""
    score, best = left.max(0, keepdim=True)
    return (left * decays(table, table.index_select(1, best), **settings)).scatter_(0, best, 0), best, score


def take_tabulated(left: Tensor, factors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same, given the (R, R) decays with a diagonal of 0."""
    score, best = left.max(0, keepdim=True)
    return left * factors.index_select(0, best)[0], best, score


@torch.no_grad()
def soft_nms(
    boxes: Tensor, scores: Tensor, labels: Tensor, limit: int, *, method: str, sigma: float, iou_threshold: float
) -> Tensor:
    """Take the best box that is left, and decay those of its class that overlap it, ``limit`` times.

    ``method`` is ``"gaussian"``, with ``sigma``, or ``"linear"``, with ``iou_threshold``.

    Returns:
        (R,) decayed scores, in input order. Those that are not among the best ``limit`` are 0.
    """
    if method not in ("gaussian", "linear"):
        raise ValueError(f"method must be 'gaussian' or 'linear', not {method!r}")
    table, left, taken = overlap_table(boxes, labels), scores, []
    settings: dict = dict(method=method, sigma=sigma, iou_threshold=iou_threshold)
    step = partial(take_best, table=table, **settings)
    if len(scores) <= MAX_TABULATED.get(scores.device.type, 0):
        step = partial(take_tabulated, factors=decays(table[:, None], table[..., None], **settings).fill_diagonal_(0))
    for _ in range(min(limit, len(scores))):
        left, best, score = step(left)
        taken.append((best, score))
    return torch.zeros_like(scores).index_add_(0, *map(torch.cat, zip(*taken))) if taken else scores
