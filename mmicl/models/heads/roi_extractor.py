"""RoI extractors that need none of mmcv's compiled ops."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import SingleRoIExtractor
from torch import Tensor, nn
from torch.nn.modules.utils import _pair

from mmicl.compute import no_autocast
from mmicl.ops import average_roi_pool, deform_roi_pool, max_roi_pool
from mmicl.registry import MODELS


class _RoILayer(nn.Module):
    def __init__(self, *, channels: int, spatial_scale: float, output_size: int | tuple[int, int]) -> None:
        super().__init__()
        self.spatial_scale = spatial_scale
        self.output_size = _pair(output_size)


class RoIPool(_RoILayer):
    """Fast R-CNN's max pooling."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return max_roi_pool(features, rois, self.output_size, self.spatial_scale)


class AveragePool(_RoILayer):
    """See :func:`average_roi_pool`."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return average_roi_pool(features, rois, self.output_size, self.spatial_scale)


class RoIAlign(_RoILayer):
    def __init__(self, *, sampling_ratio: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sampling_ratio = sampling_ratio

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return deform_roi_pool(features, rois, None, self.output_size, self.spatial_scale, self.sampling_ratio)


class DeformRoIPool(RoIAlign):
    """Pools once to predict an offset for each bin, and again with the offsets. It starts out as RoIAlign."""

    def __init__(self, *, channels: int, gamma: float = 0.1, hidden_channels: int = 256, **kwargs: Any) -> None:
        super().__init__(channels=channels, **kwargs)
        self.gamma = gamma
        bins = self.output_size[0] * self.output_size[1]
        last = nn.Linear(hidden_channels, 2 * bins)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.offset_net = nn.Sequential(nn.Flatten(), nn.Linear(bins * channels, hidden_channels), nn.ReLU(), last)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        offsets = self.offset_net(super().forward(features, rois)).unflatten(1, (2, *self.output_size))
        return deform_roi_pool(
            features, rois, offsets, self.output_size, self.spatial_scale, self.sampling_ratio, self.gamma
        )


LAYERS = {layer.__name__: layer for layer in (RoIPool, AveragePool, RoIAlign, DeformRoIPool)}


@MODELS.register_module()
class RoIExtractor(SingleRoIExtractor):
    """mmdet's ``SingleRoIExtractor``, with the layers of this module. It fits stock detectors too.

    Args:
        roi_layer: ``type`` is RoIPool, AveragePool, RoIAlign or DeformRoIPool; the rest are the layer's arguments.
        out_channels: Of the feature maps; with ``join``, of all together.
        context: Each RoI is enlarged by this factor, so that the head sees whether the object goes on outside it.
        join: Whether an RoI is pooled from all the maps, and not from the one that suits its size.
    """

    def __init__(
        self, *, roi_layer: dict, out_channels: int, context: float = 1.0, join: bool = False, **kwargs: Any
    ) -> None:
        if roi_layer["type"] not in LAYERS:
            raise ValueError(f"roi_layer's type must be one of {', '.join(LAYERS)}, not {roi_layer['type']!r}")
        roi_layer = dict(roi_layer, type=LAYERS[roi_layer["type"]], channels=out_channels)
        super().__init__(roi_layer=roi_layer, out_channels=out_channels, **kwargs)
        self.context = context
        self.join = join

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        # In float32, because the parent casts the boxes to the features' type.
        feats = [values.float() for values in feats[: self.num_inputs]]
        if self.context != 1:
            rois = self.roi_rescale(rois, self.context)
        with no_autocast(rois.device):
            if len(feats) == 1:
                return self.roi_layers[0](feats[0], rois)
            if self.join:
                return torch.cat([layer(values, rois) for layer, values in zip(self.roi_layers, feats)], 1)
            return super().forward(feats, rois, roi_scale_factor)
