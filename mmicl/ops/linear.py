"""Linear layers through oneDNN. For float32 torch would call MKL, which takes twice as long on an AMD CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.compute import has_onednn


def frozen_linear(layer: nn.Linear, x: Tensor, *, gelu: bool = False) -> Tensor:
    """A layer that needs no gradient, perhaps with a GELU after it."""
    if has_onednn(x.device.type) and not torch.jit.is_tracing():
        return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "gelu" if gelu else "none", [], "none")
    return F.gelu(layer(x)) if gelu else layer(x)
