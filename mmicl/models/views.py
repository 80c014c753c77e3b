"""Move boxes between an image and a resized, perhaps flipped, view of it."""

from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_flip
from torch import Tensor


def _flip(boxes: Tensor, sample: DetDataSample) -> Tensor:
    return bbox_flip(boxes, sample.img_shape, sample.flip_direction) if sample.get("flip") else boxes


def _scale(boxes: Tensor, sample: DetDataSample) -> Tensor:
    return boxes.new_tensor(sample.get("scale_factor", (1, 1))).repeat(2)


def to_view(boxes: Tensor, sample: DetDataSample) -> Tensor:
    return _flip(boxes * _scale(boxes, sample), sample)


def to_original(boxes: Tensor, sample: DetDataSample) -> Tensor:
    """(..., 4) boxes in the original image, clipped to it."""
    boxes = _flip(boxes, sample) / _scale(boxes, sample)
    return boxes.clamp(min=0).minimum(boxes.new_tensor(sample.ori_shape[::-1]).repeat(2))
