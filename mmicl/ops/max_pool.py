"""Fast R-CNN's RoI max pooling, with a CPU kernel: torchvision's takes one channel at a time, on one core."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
import torchvision
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.modules.utils import _pair

CHANNELS_AT_ONCE = 128  # threads take such blocks, so no two write the same number


@numba.njit(cache=True, nogil=True)
def _find_maxima(
    cells: np.ndarray, images: np.ndarray, rows: np.ndarray, columns: np.ndarray, pooled: np.ndarray, where: np.ndarray
) -> None:
    """From (B, H, W, D) cells, fill (R, D, bins) maxima, and the (R, bins, D) numbers of their cells, -1 for none."""
    _, height, width, depth = cells.shape
    best = np.empty(where.shape[1:], np.float32)
    for r, image in enumerate(images):
        for k in range(len(best)):
            (top, bottom), (left, right) = rows[r, k // columns.shape[1]], columns[r, k % columns.shape[1]]
            maximum, chosen = best[k], where[r % len(where), k]
            maximum[:] = -np.inf if top < bottom and left < right else 0
            chosen[:] = -1
            for y in range(top, bottom):
                for x in range(left, right):
                    cell, number = cells[image, y, x], np.int32((image * height + y) * width + x)
                    for d in range(depth):
                        chosen[d] = number if cell[d] > maximum[d] else chosen[d]
                        maximum[d] = max(maximum[d], cell[d])
        for d in range(depth):
            for k in range(len(best)):
                pooled[r, d, k] = best[k, d]


@numba.njit(cache=True, nogil=True)
def _add_at_maxima(upstream: np.ndarray, where: np.ndarray, gradient: np.ndarray) -> None:
    """Add (R, D, bins) to the (B * H * W, D) cells that held the maxima."""
    for r in range(len(where)):
        for k in range(where.shape[1]):
            for d in range(where.shape[2]):
                if where[r, k, d] >= 0:
                    gradient[where[r, k, d], d] += upstream[r, d, k]


def _bin_edges(first: Tensor, last: Tensor, bins: int, size: int) -> np.ndarray:
    """(R, bins, 2) start and stop of each bin along one axis, rounded as torchvision does."""
    first, last = (each.sign() * (each.double().abs() + 0.5).floor().float() for each in (first, last))
    edges = ((last - first + 1).clamp(min=1) / bins)[:, None] * torch.arange(bins + 1)
    return (
        (torch.stack([edges[:, :-1].floor(), edges[:, 1:].ceil()], 2) + first[:, None, None])
        .clamp(0, size)
        .int()
        .numpy()
    )


def _by_channel_blocks(work: Callable[[slice], Any], depth: int) -> list:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, (slice(d, d + CHANNELS_AT_ONCE) for d in range(0, depth, CHANNELS_AT_ONCE))))


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, rois: Tensor, bins: tuple[int, int], spatial_scale: float) -> Tensor:
        _, depth, height, width = ctx.shape = features.shape
        cells, images = features.detach().permute(0, 2, 3, 1).numpy(), rois[:, 0].long().numpy()
        if len(images) and not 0 <= images.min() <= images.max() < len(cells):
            raise ValueError("An RoI's image index is not in the batch")
        x1, y1, x2, y2 = (rois[:, 1:] * spatial_scale).nan_to_num().clamp(-1e7, 1e7).T  # the kernel checks no index
        rows, columns = _bin_edges(y1, y2, bins[0], height), _bin_edges(x1, x2, bins[1], width)
        pooled = torch.empty(len(rois), depth, bins[0] * bins[1])

        def pool(block: slice) -> np.ndarray:
            own = np.ascontiguousarray(cells[..., block])
            where = np.empty((len(rois) if ctx.needs_input_grad[0] else 1, pooled.shape[2], own.shape[3]), np.int32)
            _find_maxima(own, images, rows, columns, pooled.numpy()[:, block], where)
            return where

        ctx.save_for_backward(*map(torch.from_numpy, _by_channel_blocks(pool, depth)))
        return pooled.unflatten(2, bins)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple:
        batch, depth, height, width = ctx.shape
        values, where = upstream.flatten(2).numpy(), ctx.saved_tensors

        def add(block: slice) -> Tensor:
            own = where[block.start // CHANNELS_AT_ONCE].numpy()
            gradient = torch.zeros(batch * height * width, own.shape[2])
            _add_at_maxima(values[:, block], own, gradient.numpy())
            return gradient

        gradient = torch.cat(_by_channel_blocks(add, depth), 1)
        return gradient.view(batch, height, width, depth).permute(0, 3, 1, 2), None, None, None


def max_roi_pool(features: Tensor, rois: Tensor, output_size: int | tuple[int, int], spatial_scale: float) -> Tensor:
    """``torchvision.ops.roi_pool``, with the same arguments and result."""
    if features.device.type != "cpu" or features.dtype != torch.float32:
        return torchvision.ops.roi_pool(features, rois, output_size, spatial_scale)
    return _MaxPool.apply(features, rois.detach().float(), _pair(output_size), spatial_scale)
