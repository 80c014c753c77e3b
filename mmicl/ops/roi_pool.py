"""RoI pooling in torch ops, so that it runs and differentiates on any device."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.utils import _pair


def _bilinear_taps(x: Tensor, y: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """(..., 4) row-major indices and weights of the cells around each point; points outside move to the edge."""
    x, y = x.clamp(0, width - 1), y.clamp(0, height - 1)
    left, top = x.detach().long(), y.detach().long()
    right, bottom = (left + 1).clamp(max=width - 1), (top + 1).clamp(max=height - 1)
    dx, dy = x - left, y - top
    index = torch.stack([row * width + column for row in (top, bottom) for column in (left, right)], -1)
    return index, torch.stack([wy * wx for wy in (1 - dy, dy) for wx in (1 - dx, dx)], -1)


def _cell_table(features: Tensor) -> Tensor:
    """(B, D, H, W) as (B * H * W, D)."""
    return features.permute(0, 2, 3, 1).reshape(-1, features.shape[1]).contiguous()


def deform_roi_pool(
    features: Tensor,
    rois: Tensor,
    offsets: Tensor | None,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """Deformable RoI pooling (Dai et al.): aligned RoIAlign whose bins move, as in mmcv's CUDA-only op.

    Args:
        features: (B, D, H, W).
        rois: (R, 5) image index, x1, y1, x2, y2, in image pixels.
        offsets: (R, 2, h, w) x and y shift of each bin, in units of ``gamma`` times the RoI's width and height.
            None means zero.
        output_size: Bins, (h, w).
        spatial_scale: Feature cells per image pixel.
        sampling_ratio: Samples along each side of a bin; 0 takes one for each cell that the bin covers.
        gamma: Scale of the offsets.

    Returns:
        (R, D, h, w).
    """
    bins_y, bins_x = _pair(output_size)
    _, depth, height, width = features.shape
    if offsets is not None and offsets.shape != (len(rois), 2, bins_y, bins_x):
        raise ValueError(f"offsets must have shape {(len(rois), 2, bins_y, bins_x)}, not {tuple(offsets.shape)}")
    dtype = torch.promote_types(features.dtype, torch.float32)
    rois = rois.to(dtype)
    size = (rois[:, 3:] - rois[:, 1:3]) * spatial_scale
    bin_size = size / size.new_tensor([bins_x, bins_y])
    steps = torch.arange(bins_y * bins_x, device=rois.device)
    grid = torch.stack([steps % bins_x, steps // bins_x], 1)
    corners = (rois[:, None, 1:3] * spatial_scale - 0.5) + grid * bin_size[:, None]  # (R, bins, 2)
    if offsets is not None:
        corners = corners + gamma * size[:, None] * offsets.flatten(2).transpose(1, 2)

    # Bins differ in their number of samples, so all samples stand in one list and each bin is a slice of it.
    sides = torch.full_like(size, sampling_ratio) if sampling_ratio > 0 else bin_size.ceil().clamp(min=0)
    sides = sides.long()
    counts = sides.prod(1).repeat_interleave(len(steps))
    starts = counts.cumsum(0) - counts
    bin_of = torch.repeat_interleave(counts)
    roi_of = bin_of // len(steps)
    rank = torch.arange(len(bin_of), device=rois.device) - starts[bin_of]
    across = sides[roi_of, 0]
    within = (torch.stack([rank % across, rank // across], 1) + 0.5) * (bin_size / sides.clamp(min=1))[roi_of]
    x, y = (corners.flatten(0, 1).index_select(0, bin_of) + within).unbind(1)

    index, weight = _bilinear_taps(x, y, height, width)
    index = index + (rois[:, 0].long() * height * width)[roi_of, None]
    inside = (x >= -1) & (x <= width) & (y >= -1) & (y <= height)
    weight = weight * (inside.to(dtype) / counts[bin_of])[:, None]
    table = _cell_table(features).to(dtype)
    pooled = F.embedding_bag(index.flatten(), table, starts * 4, mode="sum", per_sample_weights=weight.flatten())
    return pooled.view(len(rois), bins_y, bins_x, depth).permute(0, 3, 1, 2).to(features.dtype)


def average_roi_pool(
    features: Tensor, rois: Tensor, output_size: int | tuple[int, int], spatial_scale: float
) -> Tensor:
    """The exact mean of each bin, from an integral image: a large RoI costs no more than a small one.

    Arguments and result are as for :func:`deform_roi_pool`. Whatever lies outside the map counts as zero.
    """
    bins_y, bins_x = _pair(output_size)
    _, depth, height, width = features.shape
    dtype = torch.promote_types(features.dtype, torch.float32)
    integral = F.pad(features.to(dtype).permute(0, 2, 3, 1), (0, 0, 1, 0, 1, 0)).cumsum(1).cumsum(2)
    start = rois[:, 1:3].to(dtype) * spatial_scale
    bin_size = (rois[:, 3:] * spatial_scale - start) / start.new_tensor([bins_x, bins_y])
    x = start[:, :1] + bin_size[:, :1] * torch.arange(bins_x + 1, device=rois.device)
    y = start[:, 1:] + bin_size[:, 1:] * torch.arange(bins_y + 1, device=rois.device)
    index, weight = _bilinear_taps(x[:, None, :], y[:, :, None], height + 1, width + 1)
    index = index + (rois[:, 0].long() * (height + 1) * (width + 1))[:, None, None, None]
    weight = weight / bin_size.prod(1).clamp(min=1e-3)[:, None, None, None]
    index, weight, table = index.view(-1, 4), weight.view(-1, 4), integral.view(-1, depth)
    if torch.jit.is_tracing():  # in ONNX, an embedding bag is a loop over the bags
        sums = weight[:, None] @ table[index]
    else:
        sums = F.embedding_bag(index, table, mode="sum", per_sample_weights=weight)
    sums = sums.view(rois.shape[0], bins_y + 1, bins_x + 1, depth)
    strips = sums[:, 1:] - sums[:, :-1]
    pooled = strips[:, :, 1:] - strips[:, :, :-1]
    return pooled.permute(0, 3, 1, 2).to(features.dtype)
