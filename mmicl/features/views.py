"""Move boxes between a photo and a view of it."""

from dataclasses import dataclass

from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_flip
from torch import Tensor

from mmicl.ops.boxes import clip_boxes


@dataclass(frozen=True)
class View:
    """What a backbone sees: the part of a photo from ``offset`` on, scaled, and then perhaps flipped."""

    photo_shape: tuple[int, int]  # height, width
    shape: tuple[int, int]
    scale: tuple[float, float] = (1, 1)  # x, y
    offset: tuple[float, float] = (0, 0)  # x, y, in the photo's pixels
    flip: str | None = None  # a direction of mmdet's RandomFlip

    @classmethod
    def of(cls, sample: DetDataSample) -> "View":
        """The view that mmdet's transforms recorded."""
        flip = sample.flip_direction if sample.get("flip") else None
        return cls(sample.ori_shape, sample.img_shape, sample.get("scale_factor", (1, 1)), flip=flip)

    def _flipped(self, boxes: Tensor) -> Tensor:
        return bbox_flip(boxes, self.shape, self.flip) if self.flip else boxes

    def to_view(self, boxes: Tensor) -> Tensor:
        return self._flipped((boxes - boxes.new_tensor(self.offset * 2)) * boxes.new_tensor(self.scale * 2))

    def to_photo(self, boxes: Tensor) -> Tensor:
        """(..., 4) boxes in the photo, clipped to it."""
        boxes = self._flipped(boxes) / boxes.new_tensor(self.scale * 2) + boxes.new_tensor(self.offset * 2)
        return clip_boxes(boxes, boxes.new_tensor(self.photo_shape[::-1]))
