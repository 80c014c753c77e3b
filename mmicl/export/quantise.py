"""A ViT's linear layers in 8 bits."""

from typing import Any

import torch
from torch import Tensor, nn

from mmicl.features.backbones import ViT

ZERO = 128
# x86 CPUs without VNNI add pairs of products in 16 bits, which weights of 8 bits would overflow.
MAX_WEIGHT = 63
BALANCE = 0.4  # SmoothQuant's alpha. From 0.3 to 0.5, DINOv2-S's tokens keep a cosine of 0.99 with those in float32.


class _IntegerProduct(torch.autograd.Function):
    """(n, D) values, in (n,) steps, times (D, E) int8 weights, in (E,) steps. The first steps are left out."""

    @staticmethod
    def forward(_: Any, values: Tensor, steps: Tensor, zeros: Tensor, weights: Tensor, weight_steps: Tensor) -> Tensor:
        return (values / steps[:, None]).round() @ weights.float() * weight_steps

    @staticmethod
    def symbolic(graph: Any, values: Any, steps: Any, zeros: Any, weights: Any, weight_steps: Any) -> Any:
        levels = graph.op("QuantizeLinear", values, steps, zeros, axis_i=0)
        zero = graph.op("Constant", value_t=torch.tensor(ZERO, dtype=torch.uint8))
        sums = graph.op("Cast", graph.op("MatMulInteger", levels, weights, zero), to_i=1)
        return graph.op("Mul", sums, weight_steps).setType(values.type().with_sizes([None, None]))


class Int8Linear(nn.Module):
    """A few channels of a few tokens are far larger than the rest, and one step for all would round the rest away.

    So each token has its own step, and the weights take over some of each channel's ``peaks`` (Xiao et al.,
    SmoothQuant).
    """

    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        balance = peaks.clamp(min=1e-3) ** BALANCE / layer.weight.abs().amax(0).clamp(min=1e-4) ** (1 - BALANCE)
        weights = (layer.weight * balance).T.contiguous()
        steps = weights.abs().amax(0).clamp(min=1e-12) / MAX_WEIGHT
        self.weights = nn.Parameter((weights / steps).round().to(torch.int8), requires_grad=False)
        self.shrink, self.steps, self.bias = 1 / balance, steps, layer.bias

    def forward(self, values: Tensor) -> Tensor:
        values = values * self.shrink
        steps = values.abs().amax(1).clamp(min=1e-12) / (ZERO - 1)
        zeros = torch.full_like(steps, ZERO, dtype=torch.uint8)
        result = _IntegerProduct.apply(values, steps, zeros, self.weights, self.steps) * steps[:, None]
        return result if self.bias is None else result + self.bias


@torch.no_grad()
def quantise(backbone: ViT, image: Tensor) -> None:
    """Replace the blocks' layers, for tracing only. A (1, 3, H, W) image shows which channels are large."""
    blocks, peaks = backbone.vit.blocks, {}
    layers = {name: layer for name, layer in blocks.named_modules() if isinstance(layer, nn.Linear)}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].flatten(0, -2).abs().amax(0)

    for layer in layers.values():
        layer.register_forward_pre_hook(note)
    backbone.vit.forward_features(image)
    for name, layer in layers.items():
        blocks.set_submodule(name, Int8Linear(layer, peaks[layer]))
