"""From pseudo ground truth to a label for each proposal."""

import torch
from torch import Tensor

from mmicl.models.structures import MinedBoxes, Targets
from mmicl.ops.boxes import pairwise_iou
from mmicl.registry import TASK_UTILS


@TASK_UTILS.register_module()
class IoUSampler:
    """OICR's sampler: a proposal takes the class and weight of the mined box that it overlaps most, if by enough.

    In an image with no mined box, and so no tag, every proposal is background with weight 1.

    Args:
        pos_iou: From this IoU on a proposal is positive.
        min_iou: A proposal whose IoU is no larger is left out (Eq. 12). None keeps all as background.
        apart_weight: Of a proposal that overlaps no mined box. OICR gives it that of the first.
    """

    def __init__(
        self, *, pos_iou: float = 0.5, min_iou: float | None = None, apart_weight: float | None = None
    ) -> None:
        self.apart_weight = apart_weight
        self.pos_iou = pos_iou
        self.min_iou = min_iou

    def __call__(self, proposals: Tensor, mined: MinedBoxes, similarity: Tensor | None, *, background: int) -> Targets:
        """Label (R, 4) proposals. ``similarity`` is their (R, C + 1) similarity to the memory, if there is one."""
        if not len(mined.boxes):
            ones = proposals.new_ones(len(proposals))
            return Targets(torch.full_like(ones, background, dtype=torch.long), ones, proposals, ones.bool())
        overlaps = pairwise_iou(mined.boxes, proposals)
        iou, nearest = overlaps.max(0)
        positive, sampled = iou >= self.pos_iou, iou > (-1 if self.min_iou is None else self.min_iou)
        if similarity is not None:
            self._revise(positive, sampled, nearest, overlaps, mined, similarity)
        labels = mined.labels[nearest].where(positive, background)
        weights = (
            mined.scores[nearest]
            if self.apart_weight is None
            else mined.scores[nearest].where(iou > 0, self.apart_weight)
        )
        return Targets(labels, weights, mined.boxes[nearest], sampled)

    def _revise(
        self,
        positive: Tensor,
        sampled: Tensor,
        nearest: Tensor,
        overlaps: Tensor,
        mined: MinedBoxes,
        similarity: Tensor,
    ) -> None:
        """Change the first three, (R,) each, in place. ``overlaps`` has a row for each mined box."""


@TASK_UTILS.register_module()
class MemoryAwareSampler(IoUSampler):
    """MPS, Algorithm 4. Among the near misses R_2 of Eq. 12, the one most like each tag's memory becomes positive,
    and those least like the background's memory are left out.

    Args:
        drop_share: 1 / lambda.
        near_iou: Lower bound of R_2.
        min_iou: As for :class:`IoUSampler`. The paper leaves out everything below R_2.
    """

    def __init__(
        self, *, drop_share: float, pos_iou: float = 0.5, near_iou: float = 0.1, min_iou: float | None = 0.1
    ) -> None:
        super().__init__(pos_iou=pos_iou, min_iou=min_iou)
        self.drop_share = drop_share
        self.near_iou = near_iou

    def _revise(
        self,
        positive: Tensor,
        sampled: Tensor,
        nearest: Tensor,
        overlaps: Tensor,
        mined: MinedBoxes,
        similarity: Tensor,
    ) -> None:
        for label in mined.labels.unique()[:, None]:  # an index with no dimension would make a GPU wait for the host
            # Among those near a box of this class: the proposal needs one to regress to.
            iou, box = overlaps.where((mined.labels == label)[:, None], 0).max(0)
            near_miss = (iou > self.near_iou) & ~positive
            likeness, best = similarity[:, label].where(near_miss[:, None], -torch.inf).max(0)  # Eq. 13
            found = likeness > -torch.inf
            positive[best] |= found
            nearest[best] = box[best].where(found, nearest[best])

        near = ((overlaps.amax(0) > self.near_iou) & ~positive & similarity[:, -1].isfinite()).nonzero()[:, 0]
        sampled[near[similarity[near, -1].argsort(stable=True)[: int(self.drop_share * len(near))]]] = False
