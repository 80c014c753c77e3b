"""Overlaps between x1 y1 x2 y2 boxes."""

import torch
from torch import Tensor


def areas(boxes: Tensor) -> Tensor:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """(A, B) IoU, 0 for two empty boxes.

    mmdet's and torchvision's go through (A, B, 2) tensors, which the CPU does not vectorise.
    """
    left, top, right, bottom = first.T[:, :, None]
    x1, y1, x2, y2 = second.T.contiguous()
    width = torch.minimum(right, x2).sub_(torch.maximum(left, x1)).clamp_(min=0)
    overlap = width.mul_(torch.minimum(bottom, y2).sub_(torch.maximum(top, y1)).clamp_(min=0))
    return overlap.div_((areas(first)[:, None] + areas(second)).sub_(overlap).clamp_(min=1e-12))
