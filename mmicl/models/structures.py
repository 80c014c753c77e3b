"""Records passed between the steps. They are built many times a step, which ``InstanceData`` is too slow for."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


@dataclass(frozen=True)
class FeatureMaps:
    """A backbone's (1, D, H, W) outputs for one image. Not a sequence, so that collation leaves it whole."""

    maps: tuple[Tensor, ...]

    def flip(self, dims: tuple[int, ...]) -> "FeatureMaps":
        return FeatureMaps(tuple(values.flip(dims) for values in self.maps))

    def to(self, device: torch.device) -> "FeatureMaps":
        return FeatureMaps(tuple(values.to(device) for values in self.maps))


class Predictions(NamedTuple):
    """What a head says of every proposal, for all classes or for the image's tags."""

    boxes: Tensor  # (R, C or T, 4)
    scores: Tensor  # (R, C or T)


class MinedBoxes(NamedTuple):
    """Pseudo ground truth: B^k of Algorithm 3."""

    boxes: Tensor
    labels: Tensor
    scores: Tensor


class Targets(NamedTuple):
    """What a refinement head is taught, one row for each proposal."""

    labels: Tensor  # C for the background
    weights: Tensor
    boxes: Tensor  # of the mined instance; meaningless for the background
    sampled: Tensor  # R_pos and R_neg of Eq. 3, as a mask


class Representations(NamedTuple):
    """Reliable instances: F_D of Algorithm 1."""

    features: Tensor  # (n, L)
    labels: Tensor
    scores: Tensor
