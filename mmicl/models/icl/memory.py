"""The memory bank and its instance-diverse updating (IMU)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.errors import UserError
from mmicl.models.structures import Representations
from mmicl.registry import MODELS


def blend_(old: Tensor, new: Tensor, momentum: Tensor | float) -> None:
    """A momentum update, in place: Eq. 8, and how BriVL's slow towers move."""
    old.lerp_(new, 1 - momentum)


@MODELS.register_module()
class MemoryBank(nn.Module):
    """N vectors for each class and for the background, saved with the model. ``ICLMemoryHook`` updates them.

    Args:
        num_slots: N.
        momentum: r of Eq. 8.
    """

    slots: Tensor  # (C + 1, N, L)
    filled: Tensor  # (C + 1,) how many of a class's slots are in use

    def __init__(self, *, num_classes: int, width: int, num_slots: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("slots", torch.zeros(num_classes + 1, num_slots, width))
        self.register_buffer("filled", torch.zeros(num_classes + 1, dtype=torch.long))
        self.staged: list[Representations] | None = None  # a list once the hook has taken charge

    def _empty(self) -> Tensor:
        return torch.arange(self.slots.shape[1], device=self.slots.device) >= self.filled[:, None]

    def slot_similarity(self, features: Tensor) -> Tensor:
        """Eq. 6 and 9: (R, C + 1, N) cosines, -inf for an empty slot."""
        cosines = F.normalize(features.float(), dim=1) @ F.normalize(self.slots, dim=2).flatten(0, 1).T
        return cosines.float().unflatten(1, self.slots.shape[:2]).masked_fill(self._empty(), -torch.inf)

    @torch.no_grad()
    def class_similarity(self, features: Tensor) -> Tensor:
        """(R, C + 1) cosine with each class's nearest slot, -inf for a class that has none yet."""
        return self.slot_similarity(features).amax(2)

    def stage(self, instances: Representations) -> None:
        """Keep these for the hook. They wait on the CPU, from where ranks exchange them."""
        if self.staged is None:
            raise UserError(
                "The model has a memory bank, but nothing updates it. Add dict(type='mmicl.ICLMemoryHook') to the "
                "config's custom_hooks."
            )
        self.staged.append(Representations(*(field.detach().cpu() for field in instances)))

    @torch.no_grad()
    def update(self, instances: Representations) -> None:
        """Algorithm 2, for all of one image's instances at once.

        Instances first take their class's empty slots: were those zero or random, one slot could win every argmax.
        The rest each choose the nearest slot (Eq. 7), and are then blended in, in order (Eq. 8).
        """
        features, labels, scores = (field.to(self.slots.device) for field in instances)
        features = F.normalize(features.float(), dim=1)
        values = scores[:, None] * features
        num_slots = self.slots.shape[1]

        place = self.filled[labels] + (labels[:, None] == labels).tril(-1).sum(1)
        fresh = place < num_slots
        self.slots[labels[fresh], place[fresh]] = values[fresh]
        self.filled.index_add_(0, labels, fresh.long())

        features, labels, values = features[~fresh], labels[~fresh], values[~fresh]
        nearest = self.slot_similarity(features).argmax(2).gather(1, labels[:, None])[:, 0]
        slot = labels * num_slots + nearest
        # Eq. 8 unrolled: each later instance of the same slot multiplies what came before by r once more.
        later = (slot[:, None] == slot).triu(1).sum(1)
        chosen = F.one_hot(slot, self.filled.numel() * num_slots).T.float()
        shares = chosen * self.momentum**later
        means = shares @ values / shares.sum(1, keepdim=True).clamp(min=1e-12)
        blend_(self.slots.flatten(0, 1), means, self.momentum ** chosen.sum(1, keepdim=True))
