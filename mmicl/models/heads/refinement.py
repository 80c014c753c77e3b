"""The refinement heads of OICR and ICL, and how they are taught."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.models.icl.losses import refinement_loss, regression_loss
from mmicl.models.icl.mining import mine_representations
from mmicl.models.structures import MinedBoxes, Predictions
from mmicl.registry import MODELS, TASK_UTILS

from .layers import RefinementHead


class Refinement(nn.Module):
    """The refinement heads, and the memory that helps to teach them.

    Args:
        loss_weights: One for each head, so there are K.
        regression: See :class:`RefinementHead`.
        regression_weight: Of a head's regression loss, beside its classification loss.
        miner: Config of what mines boxes from a head for the next, if there are several or no seeds.
        sampler: Config of what labels the proposals from those boxes.
        weigher: Config of what weighs the seeds, if they do not all count alike.
        memory: ``bank`` and ``loss`` are the configs of the memory bank and of the contrastive loss, which may be
            None; ``score_thr`` and ``nms_iou`` are those of Algorithm 1.
    """

    def __init__(
        self,
        *,
        width: int,
        num_classes: int,
        loss_weights: Sequence[float],
        regression: str | None,
        sampler: dict,
        regression_weight: float = 1,
        miner: dict | None = None,
        weigher: dict | None = None,
        memory: dict | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.loss_weights = loss_weights
        self.regression_weight = regression_weight
        self.heads = nn.ModuleList(
            RefinementHead(in_features=width, num_classes=num_classes, regression=regression) for _ in loss_weights
        )
        self.coder = TASK_UTILS.build(dict(type="mmdet.DeltaXYWHBBoxCoder", target_stds=(0.1, 0.1, 0.2, 0.2)))
        self.miner: Any = miner and TASK_UTILS.build(miner)
        self.sampler = TASK_UTILS.build(sampler)
        self.weigher = weigher and MODELS.build(weigher, default_args=dict(num_classes=num_classes))
        self.memory = self.contrastive_loss = None
        if memory:
            self.memory = MODELS.build(memory["bank"], default_args=dict(num_classes=num_classes, width=width))
            self.contrastive_loss = memory["loss"] and MODELS.build(memory["loss"])
            self.reliable = dict(score_thr=memory["score_thr"], nms_iou=memory["nms_iou"])
        self.taught: list[list[MinedBoxes]] | None = None  # each call's boxes for each head, if a hook is watching

    def _decode(self, proposals: Tensor, offsets: Tensor) -> Tensor:
        """(R, 4) proposals moved by (R, n, 4) offsets."""
        return self.coder.decode(proposals, offsets.flatten(1)).view_as(offsets) if offsets.numel() else offsets

    @staticmethod
    def _average(outputs: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The heads' mean probabilities and offsets."""
        logits, offsets = (torch.stack(each).detach() for each in zip(*outputs))
        return logits.softmax(2).mean(0), offsets.mean(0)

    def predict(self, features: Tensor, proposals: Tensor) -> Predictions:
        scores, offsets = self._average([head(features) for head in self.heads])
        return Predictions(self._decode(proposals, offsets), scores[:, :-1])

    def loss(
        self,
        features: Tensor,
        proposals: Tensor,
        tags: Tensor,
        teacher: Predictions | MinedBoxes,
        unknown: Tensor | None,
    ) -> dict:
        similarity = self.memory.class_similarity(features) if self.memory else None
        outputs = [head(features) for head in self.heads]
        mean_scores, mean_offsets = self._average(outputs)
        if self.weigher and isinstance(teacher, MinedBoxes) and len(proposals):
            teacher = self.weigher(teacher, proposals, mean_scores, similarity)
        losses, taught = {}, []
        for k, (logits, offsets) in enumerate(outputs):
            if k:
                previous_logits, previous_offsets = (values.detach() for values in outputs[k - 1])
                teacher = Predictions(
                    self._decode(proposals, previous_offsets[:, tags]), previous_logits.softmax(1)[:, tags]
                )
            if not len(proposals):
                mined = MinedBoxes(proposals, tags[:0], proposals[:, 0])
            else:
                mined = teacher if isinstance(teacher, MinedBoxes) else self.miner(teacher, tags, similarity)
            taught.append(mined)
            targets = self.sampler(proposals, mined, similarity, background=self.num_classes)
            losses[f"loss_cls{k + 1}"] = self.loss_weights[k] * refinement_loss(logits, targets, unknown)
            if self.heads[k].regress:
                wanted = self.coder.encode(proposals, targets.boxes)
                weight = self.loss_weights[k] * self.regression_weight
                losses[f"loss_reg{k + 1}"] = weight * regression_loss(offsets, wanted, targets)
        if self.taught is not None:
            self.taught.append(taught)

        if self.memory:
            classes = F.pad(tags, (0, 1), value=self.num_classes)
            boxes = self._decode(proposals, F.pad(mean_offsets[:, tags], (0, 0, 0, 1)))  # the background has none
            predictions = Predictions(boxes, mean_scores[:, classes])
            instances = mine_representations(predictions, classes, features, **self.reliable)
            self.memory.stage(instances)
            if self.contrastive_loss:
                losses["loss_contrastive"] = self.contrastive_loss(instances, self.memory)
        return losses
