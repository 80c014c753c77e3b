"""A frozen backbone's features of a data set, on disk."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from mmicl.compute import arithmetic
from mmicl.datasets import ResizeView
from mmicl.io.images import Photo
from mmicl.tensor_cache import weights_digest

from .maps import AIDS, Features
from .owner import PROBE_SIDE, BackboneOwner
from .photo_cache import PhotoCache
from .views import View


class FeatureStore:
    """The features of some photos at one scale. Making a store computes those that the cache lacks.

    Args:
        keys: See :class:`PhotoCache`.
        scale: One of ``resize``'s.
    """

    def __init__(
        self, model: BackboneOwner, keys: Mapping[str, str], resize: ResizeView, scale: tuple[int, int]
    ) -> None:
        self.model, self.resize, self.scale, self.device = model, resize, scale, model.data_preprocessor.device
        recipe = model.feature_settings | dict(scale=scale, divisor=resize.divisor)
        recipe |= dict(weights=weights_digest(model.backbone), arithmetic=arithmetic(self.device.type))
        self.cache = PhotoCache("features", recipe, keys)

        def maps(pixels: Tensor) -> dict[str, Tensor]:
            return model.encode(model.data_preprocessor.normalise(pixels), aids=True)

        @cache
        def probe() -> list[Tensor]:
            return list(maps(torch.zeros(3, PROBE_SIDE, PROBE_SIDE, dtype=torch.uint8)).values())

        def entry(photo: Photo) -> dict[str, Tensor]:
            found = maps(resize.view(photo, scale))
            # A flip mirrors the maps about their own middle, and they cover a whole number of strides.
            stride = PROBE_SIDE // min(values.shape[-1] for values in probe())
            covered = [-(-side // stride) * stride for side in resize.size(photo.shape, scale)]
            shapes = torch.tensor([photo.shape, covered])
            return {name: values.movedim(1, 3) for name, values in found.items()} | dict(shapes=shapes)

        def entry_size(shape: tuple[int, int]) -> int:
            return int(np.prod(resize.size(shape, scale)) * sum(values.nbytes for values in probe()) / PROBE_SIDE**2)

        self.cache.fill_from_pixels(entry, entry_size, resize.min_side)

    def attention(self, paths: Sequence[str]) -> list[Tensor]:
        """:meth:`ViT.attention` of some of the photos, on the CPU. It is kept too."""

        def entry(photo: Photo) -> dict[str, Tensor]:
            image = self.model.data_preprocessor.normalise(self.resize.view(photo, self.scale))
            return dict(attention=self.model.backbone.attention(image))

        keys = {path: self.cache.keys[path] for path in paths}
        cache = PhotoCache("attention", self.cache.recipe, keys)
        cache.fill_from_pixels(entry, lambda shape: 0, self.resize.min_side)
        return [cache.load(path)["attention"] for path in paths]

    def load(self, path: str, *, aids: bool = False) -> Features:
        """A photo's features, on the CPU."""
        entry = self.cache.load(path, () if aids else AIDS)
        photo_shape, covered = map(tuple, entry.pop("shapes").tolist())
        height, width = self.resize.size(photo_shape, self.scale)
        view = View(photo_shape, covered, (width / photo_shape[1], height / photo_shape[0]))
        return Features({name: entry[name].movedim(3, 1) for name in sorted(entry)}, view)
