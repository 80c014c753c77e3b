"""A frozen convolutional network."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.errors import UserError
from mmicl.features.fingerprint import Fingerprint
from mmicl.registry import MODELS

from .weights import load_weights


@MODELS.register_module()
class FrozenCNN(nn.Module):
    """One of timm's. It is never trained, and checkpoints leave it out. Each cell comes out with mean 0 and variance 1.

    Args:
        arch: timm's name of the architecture.
        weights: See :func:`load_weights`.
        stages: How many of the last stages give a map.
    """

    net: Any

    def __init__(self, *, arch: str, weights: str, stages: int) -> None:
        super().__init__()
        if not timm.is_model(arch):
            raise UserError(f"timm has no model {arch}.")
        net, stored = timm.create_model(arch, num_classes=0), load_weights(weights)
        if not hasattr(net, "forward_intermediates"):
            raise UserError(f"timm's {arch} does not give the maps of its stages.")
        try:
            net.load_state_dict({name: stored[name] for name in net.state_dict()})
        except (RuntimeError, KeyError):
            raise UserError(f"The weights {weights} are not those of a {arch}. Correct `arch` or `weights`.") from None
        # Not a submodule, which keeps it out of checkpoints, optimisers and broadcasts.
        self.__dict__["net"] = net.requires_grad_(False).eval().to(memory_format=torch.channels_last)
        self.fingerprint = Fingerprint(stored.values(), weights)
        self.stages = stages

    def _apply(self, *args: Any, **kwargs: Any) -> "FrozenCNN":
        self.net._apply(*args, **kwargs)
        return super()._apply(*args, **kwargs)

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        images = images.contiguous(memory_format=torch.channels_last)
        maps = self.net.forward_intermediates(images, indices=self.stages, intermediates_only=True)
        return [F.layer_norm(each.movedim(1, 3), each.shape[1:2]).movedim(3, 1) for each in maps]
