"""Measures of x1 y1 x2 y2 boxes."""

import torch
from torch import Tensor


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def clip_boxes(boxes: Tensor, size: Tensor) -> Tensor:
    """(..., 4) boxes within images whose (..., 2) width and height are ``size``."""
    return boxes.clamp(min=0).minimum(torch.cat([size, size], -1))


def shared_area(first: Tensor, second: Tensor) -> Tensor:
    """The (..., A, B) intersections of (..., A, 4) and (..., B, 4) boxes.

    mmdet's and torchvision's go through (A, B, 2) tensors, which the CPU does not vectorise.
    """
    left, top, right, bottom = first.movedim(-1, 0)[..., None]
    x1, y1, x2, y2 = second.movedim(-1, 0).contiguous()[..., None, :]
    width = torch.minimum(right, x2).sub_(torch.maximum(left, x1)).clamp_(min=0)
    return width.mul_(torch.minimum(bottom, y2).sub_(torch.maximum(top, y1)).clamp_(min=0))


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """The (..., A, B) IoU of such boxes, 0 for two empty ones."""
    overlap = shared_area(first, second)
    return overlap.div_((areas(first)[..., None] + areas(second)[..., None, :]).sub_(overlap).clamp_(min=1e-12))


def paired_iou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU and the generalised IoU of each of (..., 4) boxes, none of them empty, with its partner."""
    (left, top, right, bottom), (x1, y1, x2, y2) = (each.movedim(-1, 0).contiguous() for each in (first, second))
    width, height = right.minimum(x2) - left.maximum(x1), bottom.minimum(y2) - top.maximum(y1)
    sides = right - left, bottom - top, x2 - x1, y2 - y1
    overlap, hull = width.relu() * height.relu(), (sides[0] + sides[2] - width) * (sides[1] + sides[3] - height)
    union = sides[0] * sides[1] + sides[2] * sides[3] - overlap
    return overlap / union, overlap / union + union / hull - 1


def box_geometry(boxes: Tensor, size: Tensor) -> Tensor:
    """(R, 8) of boxes in cells of maps of (R, 2) columns and rows: their size, which pooling hides, and how near each
    side is to the border."""
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0.1).log() - 2
    margins = torch.cat([boxes[:, :2], size - boxes[:, 2:]], 1).clamp(min=0)
    return torch.cat([2 * sides, sides * sides, 2 * (-margins).exp()], 1)
