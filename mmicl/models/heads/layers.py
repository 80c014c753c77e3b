"""The layers above RoI pooling."""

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


@MODELS.register_module()
class RoIEmbedding(BaseModule):
    """The two fully connected layers that turn pooled features into the proposals' vectors F_V.

    Args:
        in_features: Channels times bins.
        width: L.
        dropout: After each layer.
        vgg_weights: Start from fc6 and fc7 of this timm VGG, see :func:`load_weights`.
        normalise: Whether each proposal's pooled features are first brought to mean 0 and variance 1.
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
        self.normalise = normalise
        self.width = width
        self.vgg_weights = vgg_weights
        self.fc1 = nn.Linear(in_features, width)
        self.fc2 = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def init_weights(self) -> None:
        if self.vgg_weights:
            stored = load_weights(self.vgg_weights)  # timm keeps the two as convolutions
            self.load_state_dict({n: stored[f"pre_logits.{n}"].view_as(t) for n, t in self.state_dict().items()})

    def forward(self, pooled: Tensor) -> Tensor:
        pooled = F.layer_norm(pooled, pooled.shape[1:]) if self.normalise else pooled
        return self.dropout(self.fc2(self.dropout(self.fc1(pooled.flatten(1)).relu())).relu())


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
