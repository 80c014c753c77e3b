"""Any of mmdet's backbones, frozen."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from mmicl.errors import UserError, bullet_list
from mmicl.features.fingerprint import Fingerprint
from mmicl.registry import MODELS

from .weights import load_weights


@MODELS.register_module()
class FrozenBackbone(nn.Module):
    """It is never trained, and checkpoints leave it out.

    Args:
        net: Config of the backbone.
        weights: See :func:`load_weights`. Those of layers that ``net`` lacks, such as a classifier, are passed over.
    """

    net: nn.Module

    def __init__(self, *, net: dict, weights: str) -> None:
        super().__init__()
        built, stored = MODELS.build(net), load_weights(weights)
        wanted = {name: each.shape for name, each in built.state_dict().items() if each.is_floating_point()}
        if missed := [name for name, shape in wanted.items() if name not in stored or stored[name].shape != shape]:
            raise UserError(
                f"The weights {weights} do not fit the backbone. They have nothing of the name and shape of:"
                + bullet_list(missed, 5)
            )
        built.load_state_dict(stored, strict=False)
        built.requires_grad_(False).eval()
        self.__dict__["net"] = built  # not a submodule, which keeps it out of checkpoints, optimisers and broadcasts
        self.fingerprint = Fingerprint(stored.values(), weights)

    def _apply(self, *args: Any, **kwargs: Any) -> "FrozenBackbone":
        self.net._apply(*args, **kwargs)
        return super()._apply(*args, **kwargs)

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        return self.net(images)
