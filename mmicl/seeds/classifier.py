"""A linear classifier of patches that learns from the tags of whole photos."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BATCH = 8


def top_mean(logits: Tensor, share: float) -> Tensor:
    """For each class of (..., C) logits, the mean of this share of them, the highest."""
    logits = logits.flatten(0, -2).T
    return logits.topk(max(1, round(share * logits.shape[1])), sorted=False).values.mean(1)


def shuffled(count: int, length: int) -> Iterator[list[int]]:
    """Batches of the numbers below ``count``, each as often as any other, ``length`` numbers in all."""
    order = torch.cat([torch.randperm(count) for _ in range(-(-length // count))])[:length]
    return (batch.tolist() for batch in order.split(BATCH))


def train_classifier(
    layer: nn.Linear, loss: Callable[[int], Tensor], count: int, *, seen: int, lr: float, weight_decay: float
) -> nn.Linear:
    """Train from zero on ``seen`` of ``count`` photos, by the ``loss`` of a photo's number. The rate falls to 0."""
    nn.init.zeros_(layer.weight)
    nn.init.constant_(layer.bias, -torch.tensor(layer.out_features).log().item())
    optimizer = torch.optim.AdamW(layer.parameters(), lr, weight_decay=weight_decay, fused=True)
    with torch.enable_grad():
        for step, batch in enumerate(shuffled(count, seen)):
            optimizer.param_groups[0]["lr"] = lr * (1 - step * BATCH / seen)
            optimizer.zero_grad()
            torch.stack(list(map(loss, batch))).mean().backward()
            optimizer.step()
    return layer.requires_grad_(False)


def tag_loss(image_logits: Tensor, present: Tensor, absent: Tensor) -> Tensor:
    """Of one photo. A class that is neither present nor absent is left out."""
    present, absent = present.to(image_logits), absent.to(image_logits)
    return F.binary_cross_entropy_with_logits(image_logits, present, present + absent)
