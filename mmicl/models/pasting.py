"""Paste objects from one image's feature map into another's, where their boxes are then known."""

import math
from collections import defaultdict, deque

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mmicl.registry import TASK_UTILS

from .structures import MinedBoxes

Box = tuple[float, float, float, float]  # in cells


def _side(box: Box) -> float:
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def _covered(box: Box, by: Box) -> float:
    """The share of a box that lies under another."""
    width, height = (max(0, min(box[i + 2], by[i + 2]) - max(box[i], by[i])) for i in (0, 1))
    return width * height / _side(box) ** 2


def _beside(anchor: Box, width: int, height: int) -> tuple[float, float]:
    """A corner at which a box of this size about touches the anchor, most often to its left or right."""
    angle = np.random.normal(0, 0.6) + math.pi * np.random.randint(2)
    x, y = math.cos(angle), math.sin(angle)
    reach = np.random.uniform(0.75, 1.3) / max(abs(x), abs(y))
    left, top, right, bottom = anchor
    return (
        (left + right + x * reach * (width + right - left) - width) / 2,
        (top + bottom + y * reach * (height + bottom - top) - height) / 2,
    )


@TASK_UTILS.register_module()
class InstancePaste:
    """The extent cue is nearly always right about a large object that is alone of its class, and often wrong about
    small or touching ones. So this keeps recent objects of the first kind, and pastes them to make the second.

    Lengths are in cells.

    Args:
        prob: The share of images that get copies.
        kept: Objects that are kept for each class.
        min_source: An object is kept if both of its sides are longer.
        max_anchor: Copies go beside an object of their own class and size, if it is no longer than this. Otherwise
            they go anywhere, are of any class, and have a side in the range ``free_sides``.
        max_covered: A copy that would hide more than this share of any object is left out.
    """

    def __init__(
        self,
        *,
        prob: float,
        kept: int,
        min_source: float,
        max_anchor: float,
        free_sides: tuple[float, float],
        max_covered: float,
    ) -> None:
        self.prob = prob
        self.min_source = min_source
        self.max_anchor = max_anchor
        self.free_sides = free_sides
        self.max_covered = max_covered
        # By class, (h, w, D + 1) tokens times the object's mask, and that mask.
        self.sources: dict[int, deque[Tensor]] = defaultdict(lambda: deque(maxlen=kept))

    def _keep(self, cells: Tensor, boxes: list[Box], labels: list[int], masks: Tensor) -> None:
        for box, label, mask in zip(boxes, labels, masks):
            left, top, right, bottom = map(round, box)
            if labels.count(label) == 1 and min(right - left, bottom - top) > self.min_source:
                crop = F.pad(cells[top:bottom, left:right], (0, 1), value=1) * mask[top:bottom, left:right, None]
                self.sources[label].append(crop)

    def _paste(self, cells: Tensor, label: int, anchor: Box | None, boxes: list[Box]) -> Box | None:
        """Put one copy into (H, W, D) cells, unless it would hide one of the boxes."""
        rows, columns = cells.shape[:2]
        source = self.sources[label][np.random.randint(len(self.sources[label]))]
        side = _side(anchor) * np.random.uniform(0.7, 1.2) if anchor else np.random.uniform(*self.free_sides)
        scale = side / math.sqrt(source.shape[0] * source.shape[1])
        height, width = (min(max(2, round(old * scale)), room) for old, room in zip(source.shape, (rows, columns)))
        x, y = _beside(anchor, width, height) if anchor else np.random.rand(2) * (columns - width, rows - height)
        x, y = min(max(round(x), 0), columns - width), min(max(round(y), 0), rows - height)
        box = x, y, x + width, y + height
        if any(_covered(other, box) > self.max_covered for other in boxes):
            return None
        copy = F.adaptive_avg_pool2d(source.movedim(2, 0)[None], (height, width))[0].movedim(0, 2)
        cells[y : y + height, x : x + width].mul_(1 - copy[..., -1:]).add_(copy[..., :-1])
        return box

    def __call__(
        self, tokens: Tensor, seeds: MinedBoxes, masks: Tensor, shape: tuple[int, int]
    ) -> tuple[Tensor, MinedBoxes, Tensor]:
        """Paste into the (1, D, H, W) map of an image of this shape, which has these seeds with (n, H, W) masks.

        Returns:
            The new map, the seeds with the copies added, and (m, 4) boxes around each copy and its neighbour, which
            look like one object but are two.
        """
        cells = tokens[0].movedim(0, 2)
        stride = seeds.boxes.new_tensor([shape[1] / cells.shape[1], shape[0] / cells.shape[0]] * 2)
        boxes, labels = list(map(tuple, (seeds.boxes / stride).tolist())), seeds.labels.tolist()
        self._keep(cells, boxes, labels, masks)
        if not boxes or not self.sources or np.random.rand() >= self.prob:
            return tokens, seeds, seeds.boxes[:0]

        chosen = np.random.randint(len(boxes))
        anchor: Box | None = boxes[chosen]
        label, copies = labels[chosen], np.random.randint(1, 3)
        if label not in self.sources or max(np.subtract(boxes[chosen][2:], boxes[chosen][:2])) > self.max_anchor:
            anchor, label, copies = None, int(np.random.choice(sorted(self.sources))), copies + 1
        cells, pairs = cells.clone(), []
        for _ in range(copies):
            if box := self._paste(cells, label, anchor, boxes):
                if anchor:
                    pairs.append([*map(min, anchor[:2], box[:2]), *map(max, anchor[2:], box[2:])])
                anchor = box
                boxes.append(box)
                labels.append(label)
        scores = F.pad(seeds.scores, (0, len(boxes) - len(seeds.scores)), value=1)
        seeds = MinedBoxes(stride.new_tensor(boxes) * stride, seeds.labels.new_tensor(labels), scores)
        return cells.movedim(2, 0)[None], seeds, stride.new_tensor(pairs).view(-1, 4) * stride
