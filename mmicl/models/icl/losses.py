"""The paper's losses, Eq. 1 to 4."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.errors import UserError
from mmicl.models.structures import Representations, Targets
from mmicl.registry import MODELS

from .memory import MemoryBank


def require_finite(losses: dict[str, Tensor], source: str) -> dict[str, Tensor]:
    """Stop before such a loss reaches the weights, naming the image or batch that gave it."""
    if not torch.stack(list(losses.values())).isfinite().all():
        raise UserError(
            f"The loss is not finite on {source}. Training stopped, and the last checkpoint is intact. Try a lower "
            "learning rate."
        )
    return losses


def multi_hot(tags: Tensor, num_classes: int) -> Tensor:
    """The image label Y."""
    return torch.zeros(num_classes, device=tags.device).index_fill_(0, tags, 1)


def image_loss(scores: Tensor, tags: Tensor, unknown: Tensor | None = None) -> Tensor:
    """Eq. 2: binary cross entropy of the (R, C) scores' sums over the proposals, summed over the classes.

    Those in the (C,) mask ``unknown`` are left out.
    """
    image_scores = scores.sum(0).clamp(1e-6, 1 - 1e-6)
    present = multi_hot(tags, len(image_scores))
    absent = 1 - present if unknown is None else (1 - present) * ~unknown
    return -(present * image_scores.log() + absent * (1 - image_scores).log()).sum()


def refinement_loss(logits: Tensor, targets: Targets, unknown: Tensor | None = None) -> Tensor:
    """Eq. 3: weighted cross entropy of the (R, C + 1) logits, averaged over the sampled proposals.

    Where the background is wanted, a class in the (C,) or (R, C) mask ``unknown`` is as good an answer.
    """
    losses = F.cross_entropy(logits, targets.labels, reduction="none")
    if unknown is not None:
        allowed = logits.log_softmax(1).where(F.pad(unknown, (0, 1), value=True), -torch.inf)
        losses = losses.where(targets.labels < logits.shape[1] - 1, -allowed.logsumexp(1))
    return _weighted_mean(losses, targets)


def regression_loss(offsets: Tensor, wanted: Tensor, targets: Targets) -> Tensor:
    """Eq. 4: smooth L1 between a positive proposal's offsets for its class, of (R, C, 4), and the (R, 4) wanted.

    Weighted and averaged as Eq. 3 is.
    """
    positive = targets.labels < offsets.shape[1]
    chosen = offsets[torch.arange(len(offsets), device=offsets.device), targets.labels * positive]
    errors = F.smooth_l1_loss(chosen, wanted.where(positive[:, None], 0), reduction="none").sum(1)
    return _weighted_mean(errors * positive, targets)


def _weighted_mean(losses: Tensor, targets: Targets) -> Tensor:
    return (losses * (targets.weights * targets.sampled)).sum() / targets.sampled.sum().clamp(min=1)


def info_nce(positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """The InfoNCE loss of each of (n, k) positive similarities, against its row of (n, m). Mask with -inf."""
    against = (negatives / temperature).clamp(min=-1e4).logsumexp(1, keepdim=True)  # finite, for the gradient's sake
    return F.softplus(against - positives / temperature)


@MODELS.register_module()
class InstanceContrastiveLoss(nn.Module):
    """Eq. 1: pull each reliable instance to its class's nearest slot, and push it from all other classes' slots.

    An instance whose class has no slot yet adds nothing.
    """

    def __init__(self, *, temperature: float, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.temperature = temperature
        self.loss_weight = loss_weight

    def forward(self, instances: Representations, memory: MemoryBank) -> Tensor:
        similarity = memory.slot_similarity(instances.features)
        own = F.one_hot(instances.labels, similarity.shape[1]).bool()[:, :, None]
        known = memory.filled[instances.labels] > 0
        positive = similarity.masked_fill(~own, -torch.inf).flatten(1).amax(1).where(known, 0)
        losses = info_nce(positive[:, None], similarity.masked_fill(own, -torch.inf).flatten(1), self.temperature)[:, 0]
        return self.loss_weight * (losses * instances.scores * known).sum() / max(len(losses), 1)
