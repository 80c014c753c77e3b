"""The detector's data preprocessor."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from mmicl.registry import MODELS


@MODELS.register_module()
class ImagePreprocessor(BaseDataPreprocessor):
    """Normalises each image alone. With no padding, what an image gives does not depend on the rest of its batch.

    Stored features pass through. The data samples stay on the CPU: the detector moves the tensors that it needs.

    Args:
        mean: Of red, green and blue, from 0 to 255. ImageNet's by default.
        std: Likewise.
    """

    def __init__(
        self, *, mean: Sequence[float] = (123.675, 116.28, 103.53), std: Sequence[float] = (58.395, 57.12, 57.375)
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    @property
    def device(self) -> torch.device:
        """mmengine's own note of it goes stale when a module that holds this one is moved."""
        return self.mean.device

    def normalise(self, image: Tensor) -> Tensor:
        """(3, H, W) BGR bytes to a batch of one RGB image."""
        return ((image.to(self.device).flip(0) - self.mean) / self.std)[None]

    def forward(self, data: dict, training: bool = False) -> dict:
        inputs = [self.normalise(x) if isinstance(x, Tensor) else x.to(self.device) for x in data["inputs"]]
        return dict(inputs=inputs, data_samples=data["data_samples"])
