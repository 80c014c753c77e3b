"""Matrix NMS (Wang et al., SOLOv2) for boxes."""

import torch
from torch import Tensor

from .boxes import pairwise_iou

# Boxes decayed at a time. Memory is this many rows of the IoU matrix of the largest class.
BLOCK = 256


@torch.no_grad()
def matrix_nms(boxes: Tensor, scores: Tensor, labels: Tensor, kernel: str = "gaussian", sigma: float = 0.5) -> Tensor:
    """Decay each score by the better boxes of its class that overlap it.

    ``decay_j = min_i f(iou_ij) / f(max_k iou_ki)``, where box i is better than j and k is better than i. Of equal
    scores the earlier one is better.

    Args:
        boxes: (R, 4) x1 y1 x2 y2.
        scores: (R,).
        labels: (R,) integers.
        kernel: ``"gaussian"`` for f = exp(-iou^2 / sigma), or ``"linear"`` for f = 1 - iou.
        sigma: Width of the Gaussian. mmdet's ``mask_matrix_nms`` takes its inverse.

    Returns:
        (R,) decayed scores, in input order.
    """
    if kernel not in ("gaussian", "linear"):
        raise ValueError(f"kernel must be 'gaussian' or 'linear', not {kernel!r}")
    if sigma <= 0:
        raise ValueError(f"sigma must be positive, not {sigma}")
    order = scores.argsort(descending=True, stable=True)
    order = order[labels[order].argsort(stable=True)]
    boxes, labels = boxes[order].to(torch.promote_types(boxes.dtype, torch.float32)), labels[order]

    worst = boxes.new_zeros(len(boxes))  # each box's largest IoU with a better one
    decay = torch.ones_like(worst)
    class_starts = torch.searchsorted(labels, labels[::BLOCK].contiguous()).tolist()
    for first, start in zip(class_starts, range(0, len(boxes), BLOCK)):
        rows, rivals = slice(start, start + BLOCK), slice(first, start + BLOCK)
        iou = pairwise_iou(boxes[rows], boxes[rivals]).mul_(labels[rows, None] == labels[rivals])
        iou.tril_(start - first - 1)
        worst[rows] = iou.amax(1)
        if kernel == "gaussian":
            decay[rows] = torch.exp(-(iou.square_().sub_(worst[rivals].square())).amax(1) / sigma)
        else:
            # A duplicate would divide 0 by 0. Its original decays the same boxes at least as much.
            decay[rows] = ((1 - iou) / (1 - worst[rivals]).clamp(min=1e-12)).amin(1)
    return scores * torch.empty_like(decay).index_copy_(0, order, decay).to(scores.dtype)
