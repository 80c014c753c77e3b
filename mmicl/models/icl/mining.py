"""From a head's predictions to pseudo ground truth."""

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms

from mmicl.models.structures import MinedBoxes, Predictions, Representations
from mmicl.ops.boxes import pairwise_iou
from mmicl.registry import MODELS, TASK_UTILS

from .memory import blend_


def survivors(predictions: Predictions, eligible: Tensor, nms_iou: float) -> tuple[Tensor, Tensor]:
    """Proposal and column of the eligible predictions that NMS within each column keeps, best first."""
    rows, columns = eligible.nonzero(as_tuple=True)
    keep = batched_nms(predictions.boxes[rows, columns], predictions.scores[rows, columns], columns, nms_iou)
    return rows[keep], columns[keep]


def mine_representations(
    predictions: Predictions, classes: Tensor, features: Tensor, *, score_thr: float, nms_iou: float
) -> Representations:
    """Algorithm 1: the feature vectors of the confident, distinct instances.

    Args:
        predictions: The refinement heads' average, with a column for each of ``classes``.
        classes: The image's tags and the background.
        features: (R, L).
        score_thr: T1.
        nms_iou: NMS threshold.
    """
    rows, columns = survivors(predictions, predictions.scores > score_thr, nms_iou)
    return Representations(features[rows], classes[columns], predictions.scores[rows, columns])


def memory_confidence(similarity: Tensor) -> Tensor:
    """Eq. 10: a softmax over the classes of the (R, C + 1) similarities. Zero while the memory is empty."""
    return similarity.softmax(1).nan_to_num(0)


@TASK_UTILS.register_module()
class TopBoxMiner:
    """OICR's miner: the best box of each tag.

    A miner is called with the previous head's predictions for the image's tags, the (T,) tags, and the proposals'
    (R, C + 1) similarity to the memory, or None if there is no memory. There is at least one proposal.
    """

    def __call__(self, predictions: Predictions, tags: Tensor, similarity: Tensor | None) -> MinedBoxes:
        scores, rows = predictions.scores.max(0)
        return MinedBoxes(predictions.boxes[rows, torch.arange(len(tags), device=tags.device)], tags, scores)


@TASK_UTILS.register_module()
class MemoryAwareMiner:
    """MIM, Algorithm 3: every distinct box whose score and memory confidence together are high enough.

    The best box of each tag is always kept, since early in training none passes the threshold. Without a memory it
    mines on the scores alone.

    Args:
        memory_weight: mu of Eq. 11.
        score_thr: T2.
        nms_iou: NMS threshold.
    """

    def __init__(self, *, memory_weight: float, score_thr: float, nms_iou: float) -> None:
        self.memory_weight = memory_weight
        self.score_thr = score_thr
        self.nms_iou = nms_iou

    def __call__(self, predictions: Predictions, tags: Tensor, similarity: Tensor | None) -> MinedBoxes:
        boxes, scores = predictions
        if similarity is not None:
            scores = scores + self.memory_weight * memory_confidence(similarity)[:, tags]
        eligible = (scores > self.score_thr).scatter_(0, scores.argmax(0, keepdim=True), True)
        rows, columns = survivors(Predictions(boxes, scores), eligible, self.nms_iou)
        return MinedBoxes(boxes[rows, columns], tags[columns], scores[rows, columns])


@MODELS.register_module()
class SeedWeigher(nn.Module):
    """Weighs each seed by the confidence of Eq. 11, so that the heads learn less from a box that
    looks unlike the rest of its class. The confidence is that of the best proposal near the box.

    It is taken relative to the class's running mean, up to 1. Otherwise a class that is slow to be learnt is taught
    ever less. A seed whose own weight is above 1 is known to be right, and keeps that.

    Args:
        near_iou: Above this a proposal is near.
        memory_share: Of the memory's confidence; the rest is the heads' score.
        temperature: Of Eq. 10, which has none, and so gives nearly the same value for any proposal.
        momentum: Of the running mean.
    """

    typical: Tensor  # (C,) the running mean, which each rank keeps for itself

    def __init__(
        self,
        *,
        num_classes: int,
        near_iou: float,
        momentum: float,
        memory_share: float = 0,
        temperature: float = 1,
    ) -> None:
        super().__init__()
        self.near_iou = near_iou
        self.memory_share = memory_share
        self.temperature = temperature
        self.momentum = momentum
        self.register_buffer("typical", torch.zeros(num_classes))

    def forward(self, seeds: MinedBoxes, proposals: Tensor, scores: Tensor, similarity: Tensor | None) -> MinedBoxes:
        """``scores`` and ``similarity`` are (R, C + 1), and there is at least one proposal."""
        if similarity is not None:
            scores = scores.lerp(memory_confidence(similarity / self.temperature), self.memory_share)
        confidence = (scores.T[seeds.labels] * (pairwise_iou(seeds.boxes, proposals) > self.near_iou)).amax(1)
        weights = ((confidence + 1e-6) / self.typical[seeds.labels]).clamp(max=1)
        means = self.typical.scatter_reduce(0, seeds.labels, confidence, "mean", include_self=False)
        blend_(self.typical, means, self.momentum)
        return seeds._replace(scores=seeds.scores * weights.where(seeds.scores <= 1, 1))
