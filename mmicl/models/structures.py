"""Records passed between the steps. They are built many times a step, which ``InstanceData`` is too slow for."""

from typing import NamedTuple

from torch import Tensor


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
