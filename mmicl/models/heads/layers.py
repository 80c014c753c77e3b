"""The layers above RoI pooling."""

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmicl.features.backbones.weights import load_weights
from mmicl.registry import MODELS


def _linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


class Standardiser(nn.Module):
    """Brings each of (R, n) features to mean 0 and variance 1 over all the images that training has seen so far.

    Batch normalisation would do so within an image, and so take out whatever all its proposals show.
    """

    moments: Tensor  # (2, n) the means of the features and of their squares
    seen: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("moments", torch.tensor([[0.0], [1.0]]).repeat(1, width))
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        if self.training and len(features):
            values = features.detach().float()
            self.moments.lerp_(torch.stack([values.mean(0), values.square().mean(0)]), 1 / self.seen.add_(1))
        mean, square = self.moments.clone()
        return (features - mean) * ((square - mean.square()).clamp(min=0) + 1e-5).rsqrt()


@MODELS.register_module()
class RoIEmbedding(BaseModule):
    """The two fully connected layers that turn pooled features into the proposals' vectors F_V.

    Args:
        in_features: Channels times bins.
        width: L.
        dropout: After each layer.
        vgg_weights: Start from fc6 and fc7 of this timm VGG, see :func:`load_weights`.
        normalise: Whether the pooled features first pass a :class:`Standardiser` and a layer norm.
    """

    def __init__(
        self,
        *,
        in_features: int,
        width: int,
        dropout: float = 0.0,
        vgg_weights: str | None = None,
        normalise: bool = False,
    ) -> None:
        super().__init__()
        self.standardise = Standardiser(in_features) if normalise else None
        self.width = width
        self.vgg_weights = vgg_weights
        self.fc1 = nn.Linear(in_features, width)
        self.fc2 = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def init_weights(self) -> None:
        if self.vgg_weights:
            stored = load_weights(self.vgg_weights)  # timm keeps the two as convolutions
            weights = {name: stored[f"pre_logits.{name}"].view_as(each) for name, each in self.named_parameters()}
            self.load_state_dict(weights, strict=False)

    def forward(self, pooled: Tensor) -> Tensor:
        pooled = pooled.flatten(1)
        if self.standardise:
            pooled = F.layer_norm(self.standardise(pooled), pooled.shape[1:])
        return self.dropout(self.fc2(self.dropout(self.fc1(pooled).relu())).relu())


class WSDDNHead(nn.Module):
    """The base head: (R, L) to (R, C) scores, the product of a softmax over classes and one over proposals."""

    def __init__(self, *, in_features: int, num_classes: int) -> None:
        super().__init__()
        self.num_classes = num_classes
        # A softmax over a single class is constant, so that class gets the background to compete with.
        self.classify = _linear(in_features, max(num_classes, 2), 0.01)
        self.detect = _linear(in_features, num_classes, 0.01)

    def forward(self, features: Tensor) -> Tensor:
        classes = self.classify(features).float().softmax(1)[:, : self.num_classes]
        return classes * self.detect(features).float().softmax(0)


class RefinementHead(nn.Module):
    """A classifier and a box regressor: (R, L) to (R, C + 1) logits and (R, C, 4) offsets.

    Args:
        regression: ``"per_class"`` as in the paper, ``"shared"`` by all classes, or None, as in OICR.
    """

    def __init__(self, *, in_features: int, num_classes: int, regression: str | None) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.classify = _linear(in_features, num_classes + 1, 0.01)
        outputs = {"per_class": 4 * num_classes, "shared": 4, None: 0}[regression]
        self.regress = _linear(in_features, outputs, 0.001) if outputs else None

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.classify(features).float()
        offsets = self.regress(features).float() if self.regress else logits.new_zeros(len(logits), 4)
        return logits, offsets.unflatten(1, (-1, 4)).expand(-1, self.num_classes, -1)
