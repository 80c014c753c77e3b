"""What a source of seeds is given, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from mmicl.features import Features, FeatureStore


class Seeds(NamedTuple):
    """The n seeds of one photo, on the CPU."""

    boxes: Tensor  # (n, 4), in the photo's pixels
    labels: Tensor
    weights: Tensor  # how much each counts in the losses
    masks: Tensor  # (n, H, W) bool, on the cells of the photo's features
    source: Tensor  # the place in the config's list of the source that found each; -1, and no mask, for a pasted copy

    @classmethod
    def of(cls, boxes: Tensor, labels: Tensor, masks: Tensor) -> "Seeds":
        """Seeds that all count alike."""
        return cls(boxes, labels, torch.ones(len(labels)), masks, torch.zeros_like(labels))

    @classmethod
    def of_boxes(cls, features: Features, boxes: Tensor, labels: Tensor) -> "Seeds":
        """The same, with the cells whose centres are in a box as its mask."""
        left, top, right, bottom = (features.view.to_view(boxes) / features.stride("tokens")).T[..., None]
        y, x = (torch.arange(side) + 0.5 for side in features.levels[0].shape[2:])
        return cls.of(boxes, labels, ((top <= y) & (y < bottom))[:, :, None] & ((left <= x) & (x < right))[:, None])

    @classmethod
    def none(cls, features: Features) -> "Seeds":
        masks = torch.zeros(0, *features.levels[0].shape[2:], dtype=torch.bool)
        return cls.of(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long), masks)

    @classmethod
    def join(cls, parts: Sequence["Seeds"]) -> "Seeds":
        return cls(*map(torch.cat, zip(*parts)))

    def take(self, rows: Tensor) -> "Seeds":
        return Seeds(*(field[rows] for field in self))


@dataclass(frozen=True)
class TaggedFeatures:
    """All n photos of a training set, with no boxes."""

    store: FeatureStore
    paths: Sequence[str]
    present: Tensor  # (n, C) bool: the tags
    absent: Tensor  # (n, C) bool; a class that is neither is unknown

    def __len__(self) -> int:
        return len(self.paths)

    def features(self, index: int, *, aids: bool = False) -> Features:
        """On the device that the run uses."""
        return self.store.load(self.paths[index], aids=aids).to(self.store.device)


class SeedSource(Protocol):
    """Register one in ``TASK_UTILS``, and list it in the ``sources`` of ``LoadSeeds``."""

    def learn(self, photos: TaggedFeatures) -> Tensor:
        """Study the whole set, and say which of the (C,) classes to take on. Later sources get only the others."""

    def __call__(self, features: Features, tags: Tensor) -> Seeds:
        """A photo's seeds for (T,) tags, of which there is at least one. Several threads call this at once."""
