"""From an image file to the pixels that a backbone sees."""

from collections.abc import Sequence

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import Resize

from mmicl.io.images import Photo, read_photo
from mmicl.registry import TRANSFORMS

MIN_DECODED_SIDE = 256  # decoding smaller still would save no time


@TRANSFORMS.register_module()
class LoadImageFromFile(BaseTransform):
    """Takes the place of mmcv's, whose name mmdet's inferencer looks for. See :func:`read_photo`."""

    def transform(self, results: dict) -> dict:
        pixels, shape = read_photo(results["img_path"])
        return results | dict(img=pixels, img_shape=shape, ori_shape=shape)


@TRANSFORMS.register_module()
class ResizeView(BaseTransform):
    """Resize the image to one of some scales, at random, keeping its shape.

    Args:
        scales: Limits on the (long, short) side.
        divisor: Both sides are rounded to a multiple of this, so that a ViT needs no padding.
    """

    def __init__(self, *, scales: Sequence[tuple[int, int]], divisor: int = 1) -> None:
        self.scales = [(max(scale), min(scale)) for scale in scales]
        self.divisor = divisor

    def pick_scale(self) -> tuple[int, int]:
        return self.scales[np.random.randint(len(self.scales))]

    def size(self, shape: tuple[int, int], scale: tuple[int, int]) -> tuple[int, int]:
        """The height and width that an image of this shape gets at this scale."""
        factor = min(scale[0] / max(shape), scale[1] / min(shape))
        height, width = (max(1, round(side * factor / self.divisor)) * self.divisor for side in shape)
        return height, width

    @property
    def min_side(self) -> int:
        """A photo whose sides are at least so long has the detail for any of the scales."""
        return max(MIN_DECODED_SIDE, *(short for _, short in self.scales))

    def _resize(self, results: dict, size: tuple[int, int]) -> dict:
        # Bilinear sampling skips pixels, and so aliases, when it shrinks by more than half.
        interpolation = "area" if results["img"].shape[1] > 1.5 * size[1] else "bilinear"
        return Resize(scale=size[::-1], interpolation=interpolation).transform(results)

    def view(self, photo: Photo, scale: tuple[int, int]) -> torch.Tensor:
        """The (3, H, W) bytes of a photo at this scale."""
        pixels = self._resize(dict(img=photo.pixels), self.size(photo.shape, scale))["img"]
        return torch.from_numpy(pixels).permute(2, 0, 1)

    def transform(self, results: dict) -> dict:
        """``full_shape`` is there if ``img`` is a :class:`Photo`'s pixels, with no boxes or proposals."""
        shape = results.pop("full_shape", results["img"].shape[:2])
        height, width = self.size(shape, self.pick_scale())
        return self._resize(results, (height, width)) | dict(scale_factor=(width / shape[1], height / shape[0]))
