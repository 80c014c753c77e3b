"""Soft-NMS (Bodla et al.) in a fixed number of tensor operations, so that it runs on any device and can be traced."""

import torch
from torch import Tensor

from .boxes import areas


def overlap_table(boxes: Tensor, labels: Tensor) -> Tensor:
    """(7, R). With the far corner negated, one maximum gives an intersection. Labels overlap as boxes of side 1 do."""
    near = torch.cat([boxes[:, :2], labels[:, None].to(boxes.dtype)], 1)
    return (
        torch.cat([near, -boxes[:, 2:], -1 - near[:, 2:], areas(boxes)[:, None].clamp(min=1e-12)], 1).t().contiguous()
    )


def take_best(
    left: Tensor, table: Tensor, *, method: str, sigma: float, iou_threshold: float
) -> tuple[Tensor, Tensor, Tensor]:
    """One step: the (R,) scores that are left after it, and the (1,) row and score of the box that it took."""
    score, best = left.max(0, keepdim=True)
    own = table.index_select(1, best)
    inner = torch.maximum(table[:6], own[:6])
    overlap = (inner[:3] + inner[3:]).clamp_(max=0).prod(0).neg_()
    iou = overlap / (table[6] + own[6]).sub_(overlap)
    decay = iou.square_().div_(-sigma).exp_() if method == "gaussian" else 1 - iou * (iou >= iou_threshold)
    return (left * decay).scatter_(0, best, 0), best, score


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
    for _ in range(min(limit, len(scores))):
        left, best, score = take_best(left, table, method=method, sigma=sigma, iou_threshold=iou_threshold)
        taken.append((best, score))
    return torch.zeros_like(scores).index_add_(0, *map(torch.cat, zip(*taken))) if taken else scores
