"""VGG16 as weakly supervised detectors use it."""

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmicl.registry import MODELS

from .weights import load_weights

STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # width, convolutions


@MODELS.register_module()
class DilatedVGG16(BaseModule):
    """VGG16's convolutions at stride 8: no fourth or fifth pooling, and conv5 dilated by 2.

    Args:
        weights: timm's VGG16, see :func:`load_weights`. None starts at random.
        frozen_stages: How many of the five stages are not trained.
    """

    width, stride = STAGES[-1][0], 8

    def __init__(self, *, weights: str | None, frozen_stages: int = 2) -> None:
        super().__init__()
        self.weights = weights
        self.features = nn.Sequential()
        channels = 3
        for stage, (width, depth) in enumerate(STAGES, 1):
            dilation = 2 if stage == 5 else 1
            for _ in range(depth):
                conv = nn.Conv2d(channels, width, 3, padding=dilation, dilation=dilation)
                self.features.extend([conv.requires_grad_(stage > frozen_stages), nn.ReLU(inplace=True)])
                channels = width
            # Identity keeps the layers' numbers, and so the weights' names, as timm has them.
            self.features.append(nn.MaxPool2d(2) if stage <= 3 else nn.Identity())

    def init_weights(self) -> None:
        if self.weights:
            stored = load_weights(self.weights)
            self.load_state_dict({name: stored[name] for name in self.state_dict()})

    def forward(self, images: Tensor) -> tuple[Tensor]:
        # Channels last is the faster, except for float32's backward pass.
        plain = torch.is_grad_enabled() and not torch.is_autocast_enabled(images.device.type)
        layout = torch.contiguous_format if plain else torch.channels_last
        return (self.features(images.contiguous(memory_format=layout)),)
