"""Paste objects from one image's feature map into another's, where their boxes are then known."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.errors import UserError
from mmicl.features import Features, Preparation, PreparedTransform
from mmicl.registry import TRANSFORMS

from .records import Seeds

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


def _in_cells(boxes: Tensor, features: Features) -> list[Box]:
    return list(map(tuple, (features.view.to_view(boxes) / features.stride("tokens")).tolist()))


@TRANSFORMS.register_module()
class PasteInstances(PreparedTransform):
    """A seed is nearly always right about a large object that is alone of its class, and often wrong about small or
    touching ones. So this pastes objects of the first kind to make the second, and adds them to the ``seeds``.

    It also adds ``decoys``: boxes around a copy and its neighbour, which look like one object but are two. Lengths are
    in cells.

    Args:
        prob: The share of images that get copies.
        min_source: An object is copied if both of its sides are longer.
        max_anchor: Copies go beside an object of their own class and size, if it is no longer than this. Otherwise
            they go anywhere, are of any class, and have a side in the range ``free_sides``.
        max_covered: A copy that would hide more than this share of any object is left out.
    """

    def __init__(
        self,
        *,
        prob: float,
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

    def prepare(self, preparation: Preparation) -> None:
        if preparation.seeds is None:
            raise UserError("In the pipeline, PasteInstances must come after mmicl.LoadSeeds.")
        self.store, self.seeds = preparation.store(self), preparation.seeds
        self.find_sources(info["img_path"] for info in preparation.infos)

    def find_sources(self, paths: Iterable[str]) -> None:
        """For each class, those of these photos that have one large object of it."""
        self.sources: dict[int, list[str]] = defaultdict(list)
        for path in paths:
            seeds = self.seeds(path)
            labels = seeds.labels.tolist()
            for label, mask in zip(labels, seeds.masks.numpy()):
                if labels.count(label) == 1 and min(mask.any(0).sum(), mask.any(1).sum()) > self.min_source:
                    self.sources[label].append(path)

    def _source(self, label: int) -> Tensor:
        """(h, w, D + 1): the tokens of an object of this class times its mask, and that mask."""
        path = self.sources[label][np.random.randint(len(self.sources[label]))]
        features, seeds = self.store.load(path), self.seeds(path)
        own = seeds.labels.tolist().index(label)
        left, top, right, bottom = map(round, _in_cells(seeds.boxes, features)[own])
        window = np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]
        return F.pad(features.cells("tokens")[window], (0, 1), value=1) * seeds.masks[own][window][..., None]

    def _paste(self, cells: Tensor, label: int, anchor: Box | None, boxes: list[Box]) -> Box | None:
        """Put one copy into (H, W, D) cells, unless it would hide one of the boxes."""
        rows, columns = cells.shape[:2]
        source = self._source(label)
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

    def transform(self, results: dict) -> dict:
        features, seeds = results["features"], results["seeds"]
        if not len(seeds.labels) or not self.sources or np.random.rand() >= self.prob:
            return results
        boxes, chosen = _in_cells(seeds.boxes, features), np.random.randint(len(seeds.labels))
        anchor: Box | None = boxes[chosen]
        label, copies = int(seeds.labels[chosen]), np.random.randint(1, 3)
        if label not in self.sources or max(np.subtract(boxes[chosen][2:], boxes[chosen][:2])) > self.max_anchor:
            anchor, label, copies = None, int(np.random.choice(sorted(self.sources))), copies + 1
        cells, pairs = features.cells("tokens").clone(), []
        for _ in range(copies):
            if box := self._paste(cells, label, anchor, boxes):
                if anchor:
                    pairs.append([*map(min, anchor[:2], box[:2]), *map(max, anchor[2:], box[2:])])
                anchor = box
                boxes.append(box)

        added, decoys = (
            features.view.to_photo(torch.tensor(each).view(-1, 4) * features.stride("tokens"))
            for each in (boxes[len(seeds.labels) :], pairs)
        )
        labels = seeds.labels.new_full([len(added)], label)
        pasted = Seeds.of(added, labels, seeds.masks.new_zeros(len(added), *cells.shape[:2]))
        return results | dict(
            features=Features(features.maps | dict(tokens=cells.movedim(2, 0)[None]), features.view),
            seeds=Seeds.join([seeds, pasted._replace(source=torch.full_like(labels, -1))]),
            decoys=decoys,
        )
