"""Pretrained weights for mmdet's backbones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmicl.errors import UserError, bullet_list
from mmicl.features.backbones.weights import load_weights


# mmengine tries the patterns in reverse alphabetical order, so a URL needs one of its own to come before torch's.
@CheckpointLoader.register_scheme(["hf-hub:", r".*\.safetensors$", r"https?://.*\.safetensors$"], force=True)
def load_from_safetensors(filename: str, map_location: Any = None) -> dict[str, Tensor]:
    """Lets ``checkpoint`` in an ``init_cfg`` be such a file, or timm's ``hf-hub:owner/name@commit``."""
    return load_weights(filename.removeprefix("hf-hub:"))


@contextmanager
def expecting_weights(backbone: nn.Module | None) -> Iterator[None]:
    """Refuse pretrained weights that leave a frozen layer, or most layers, at random. mmengine only warns."""
    cfg = getattr(backbone, "init_cfg", None)
    if backbone is None or not isinstance(cfg, dict) or cfg.get("type") != "Pretrained":
        yield
        return
    layers = {name: each for name, each in backbone.named_parameters() if each.ndim > 1}
    before = {name: each.detach().clone() for name, each in layers.items()}
    yield
    missed = [name for name, each in layers.items() if each.equal(before[name])]
    if 2 * len(missed) > len(layers) or not all(layers[name].requires_grad for name in missed):
        raise UserError(
            f"The weights {cfg['checkpoint']} do not fit the backbone. They have nothing of the name and shape of:"
            + bullet_list(missed, 5)
        )
