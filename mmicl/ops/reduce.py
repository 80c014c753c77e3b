"""Fewer channels with nearly the same cosines."""

import threading

import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.compute import fast_dtype

# torch loads its CUDA linear algebra at the first call, and fails if two threads make that call at once.
_FIRST_CALL = threading.Lock()


def principal_directions(vectors: Tensor, channels: int) -> Tensor:
    """(n, D) vectors as unit vectors of ``channels`` numbers, with nearly the cosines that they have once centred.

    Two rounds of subspace iteration from a fixed start: faster than an SVD, and with no random numbers.
    """
    vectors = vectors.float() - vectors.float().mean(0)
    rough = vectors.to(fast_dtype(vectors.device.type))  # enough to choose the axes
    covariance = (rough.T @ rough).float()
    basis = covariance[:, :: len(covariance) // channels][:, :channels]
    for _ in range(2):
        with _FIRST_CALL:
            basis = torch.linalg.qr(covariance @ basis).Q
    return F.normalize(vectors @ basis, dim=1)
