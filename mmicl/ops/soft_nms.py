"""Soft-NMS (Bodla et al.) in a fixed number of tensor operations, so that it runs on any device and can be traced."""

import torch
from torch import Tensor

from .boxes import areas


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
    # With the far corner negated, one maximum gives an intersection. Labels overlap as boxes of side 1 do.
    near = torch.cat([boxes[:, :2], labels[:, None]], 1)
    table = torch.cat([near, -boxes[:, 2:], -1 - near[:, 2:], areas(boxes)[:, None].clamp(min=1e-12)], 1).T.contiguous()
    corners, sizes, left, taken = table[:6], table[6], scores.clone(), []
    for _ in range(min(limit, len(scores))):
        score, best = left.max(0, keepdim=True)
        own = table.index_select(1, best)
        inner = torch.maximum(corners, own[:6])
        overlap = inner[:3].add_(inner[3:]).clamp_(max=0).prod(0).neg_()
        iou = overlap.div_((sizes + own[6]).sub_(overlap))
        left.mul_(iou.square_().div_(-sigma).exp_() if method == "gaussian" else 1 - iou * (iou >= iou_threshold))
        left.index_fill_(0, best, 0)
        taken.append((best, score))
    return torch.zeros_like(scores).index_add_(0, *map(torch.cat, zip(*taken))) if taken else scores
