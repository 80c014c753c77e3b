"""Measures of x1 y1 x2 y2 boxes."""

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


def box_geometry(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """(R, 8) of boxes in cells of a map: their size, which pooling hides, and how near each side is to the border."""
    size = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1).log() - 2
    margins = torch.cat([boxes[:, :2], boxes.new_tensor([columns, rows]) - boxes[:, 2:]], 1).clamp(min=0)
    return torch.cat([2 * size, size * size, 2 * (-margins).exp()], 1)
