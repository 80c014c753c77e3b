"""BriVL's two-way InfoNCE, with its two sources of negatives."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from mmengine.dist import all_gather_object, get_rank, get_world_size
from torch import Tensor, nn

from mmicl.models.icl.losses import info_nce
from mmicl.models.icl.memory import blend_
from mmicl.registry import MODELS


class Embedded(NamedTuple):
    """Images or captions."""

    vectors: Tensor  # (n, L), of unit length
    image_ids: Tensor  # (n,) of each image, or of each caption's image


# From the image tower and the text tower to the batch's images and captions.
Embed = Callable[[nn.ModuleList], Sequence[Embedded]]


def retrieval_loss(queries: Embedded, keys: Embedded, temperature: float, queue: Embedded | None = None) -> Tensor:
    """The mean InfoNCE of all pairs of a query and a key of the same image.

    Only other images give negatives, so another caption of the same image never is one.
    """
    pool = Embedded(*map(torch.cat, zip(keys, queue))) if queue else keys
    cosines, same = queries.vectors @ pool.vectors.T, queries.image_ids[:, None] == pool.image_ids
    count = len(keys.vectors)
    return info_nce(cosines[:, :count], cosines.masked_fill(same, -torch.inf), temperature)[same[:, :count]].mean()


def _of_all_ranks(own: Embedded) -> Embedded:
    """In the order of the ranks. Only this rank's part has a gradient."""
    parts = all_gather_object([field.detach().cpu() for field in own])
    parts[get_rank()] = own
    return Embedded(*(torch.cat([part.to(own.vectors.device) for part in field]) for field in zip(*parts)))


@MODELS.register_module()
class InBatchNegatives(nn.Module):
    """The batch's other images and their captions, over all ranks."""

    def __init__(self, *, towers: nn.ModuleList, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, towers: nn.ModuleList, embed: Embed) -> dict[str, Tensor]:
        images, captions = map(_of_all_ranks, embed(towers))
        losses = dict(
            loss_i2t=retrieval_loss(images, captions, self.temperature),
            loss_t2i=retrieval_loss(captions, images, self.temperature),
        )
        # Each rank has its own share of the whole batch's gradient, and the shares are averaged instead of added.
        return {name: loss.detach().lerp(loss, get_world_size()) for name, loss in losses.items()}


class _Queue(nn.Module):
    vectors: Tensor
    image_ids: Tensor  # -1 where it is still empty

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(length, width))
        self.register_buffer("image_ids", torch.full((length,), -1))

    def content(self) -> Embedded:
        return Embedded(self.vectors[self.image_ids >= 0], self.image_ids[self.image_ids >= 0])

    def push(self, keys: Embedded) -> None:
        for stored, new in zip((self.vectors, self.image_ids), _of_all_ranks(keys)):
            stored.copy_(torch.cat([stored, new])[-len(stored) :])


@MODELS.register_module()
class QueuedNegatives(nn.Module):
    """As in the paper: the keys come from slowly moving copies of the towers, and earlier keys wait in two queues.

    The backbone and the text encoder, which are usually frozen, have no copy.

    Args:
        momentum: The share of a copy's weights that each step keeps.
        length: Of each queue.
    """

    def __init__(self, *, towers: Any, temperature: float, momentum: float, length: int) -> None:
        super().__init__()
        self.temperature, self.momentum = temperature, momentum
        self.towers = deepcopy(towers).requires_grad_(False)
        self.images, self.captions = (_Queue(length, tower.out_features) for tower in towers)

    def forward(self, towers: nn.ModuleList, embed: Embed) -> dict[str, Tensor]:
        with torch.no_grad():
            for slow, fast in zip(self.towers.parameters(), towers.parameters()):
                blend_(slow, fast, self.momentum)
            image_keys, caption_keys = embed(self.towers)
        images, captions = embed(towers)
        losses = dict(
            loss_i2t=retrieval_loss(images, caption_keys, self.temperature, self.captions.content()),
            loss_t2i=retrieval_loss(captions, image_keys, self.temperature, self.images.content()),
        )
        self.images.push(image_keys)
        self.captions.push(caption_keys)
        return losses
