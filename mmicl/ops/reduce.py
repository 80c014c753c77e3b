"""Fewer channels with nearly the same cosines."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.compute import fast_dtype


def principal_directions(vectors: Tensor, channels: int) -> Tensor:
    """(n, D) vectors as unit vectors of ``channels`` numbers, with nearly the cosines that they have once centred.

    Two rounds of subspace iteration from a fixed start: faster than an SVD, and with no random numbers.
    """
    vectors = vectors.float() - vectors.float().mean(0)
    rough = vectors.to(fast_dtype(vectors.device.type))  # enough to choose the axes
    covariance = (rough.T @ rough).float()
    basis = covariance[:, :: len(covariance) // channels][:, :channels]
    for _ in range(2):
        basis = torch.linalg.qr(covariance @ basis).Q
    return F.normalize(vectors @ basis, dim=1)
