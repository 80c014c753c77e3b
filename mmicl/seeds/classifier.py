"""A linear classifier of patches that learns from the tags of whole photos."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Photos of a class that is on a smaller share of them are repeated, as LVIS does.
RARE_SHARE = 0.015


def top_mean(logits: Tensor, share: float) -> Tensor:
    """For each class of (..., C) logits, the mean of this share of them, the highest."""
    logits = logits.flatten(0, -2).T
    return logits.topk(max(1, round(share * logits.shape[1])), sorted=False).values.mean(1)


def training_order(present: Tensor, *, epochs: float, limits: tuple[int, int]) -> Tensor:
    """The numbers of the photos to see: the set ``epochs`` times, within the ``limits``. ``present`` is (n, C)."""
    factors = (RARE_SHARE / present.float().mean(0).clamp(min=1e-9)).sqrt().clamp(min=1).numpy()
    repeats = [round(factors[row].max(initial=1)) for row in present.numpy()]
    photos, length = (
        torch.repeat_interleave(torch.tensor(repeats)),
        min(max(round(epochs * len(present)), limits[0]), limits[1]),
    )
    return torch.cat([photos[torch.randperm(len(photos))] for _ in range(-(-length // len(photos)))])[:length]


def train_classifier(
    layer: nn.Linear,
    loss: Callable[[int], Tensor],
    order: Tensor,
    *,
    lr: float,
    weight_decay: float,
    batch_size: int = 8,
) -> nn.Linear:
    """Train from zero, by the ``loss`` of each photo's number in ``order``. The rate falls to 0."""
    nn.init.zeros_(layer.weight)
    nn.init.constant_(layer.bias, -math.log(layer.out_features))
    optimizer = torch.optim.AdamW(layer.parameters(), lr, weight_decay=weight_decay, fused=True)
    with torch.enable_grad():
        for step, batch in enumerate(order.split(batch_size)):
            optimizer.param_groups[0]["lr"] = lr * (1 - step * batch_size / len(order))
            optimizer.zero_grad()
            torch.stack(list(map(loss, batch.tolist()))).mean().backward()
            optimizer.step()
    return layer.requires_grad_(False)


def tag_loss(image_logits: Tensor, present: Tensor, absent: Tensor) -> Tensor:
    """Of one photo. A class that is neither present nor absent is left out."""
    present, absent = present.to(image_logits), absent.to(image_logits)
    return F.binary_cross_entropy_with_logits(image_logits, present, present + absent)
