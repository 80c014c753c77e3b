"""WSDDN, OICR and ICL: one RoI head, with different parts in its config."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmicl.ops.boxes import box_geometry
from mmicl.registry import MODELS, TASK_UTILS

from .heads import RefinementHead, WSDDNHead
from .losses import image_loss, refinement_loss, regression_loss
from .mining import mine_representations
from .structures import MinedBoxes, Predictions


@MODELS.register_module()
class RefinementRoIHead(BaseModule):
    """A WSDDN head, and K refinement heads that each learn from the one before (Eq. 5). Works on one image.

    Args:
        num_classes: C.
        extractor: Config of an RoI extractor.
        embedding: Config of the layers that give F_V.
        refinement: Arguments of :class:`Refinement`. None leaves WSDDN.
        base_head: False leaves the WSDDN head out, for a detector whose extent cue takes its place.
        geometry: Whether the embedding also gets :func:`box_geometry`, 8 more numbers.
        second_look: At test time this many of the best boxes are pooled again, where the regressor put them. Their
            score is the geometric mean of both looks.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        extractor: dict,
        embedding: dict,
        refinement: dict | None = None,
        base_head: bool = True,
        geometry: bool = False,
        second_look: int = 0,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.geometry = geometry
        self.second_look = second_look
        self.extractor = MODELS.build(extractor)
        self.embedding = MODELS.build(embedding)
        self.base_head = WSDDNHead(in_features=self.embedding.width, num_classes=num_classes) if base_head else None
        self.refinement = refinement and Refinement(width=self.embedding.width, num_classes=num_classes, **refinement)

    def embed(self, maps: Sequence[Tensor], proposals: Tensor) -> Tensor:
        """F_V, (R, L)."""
        pooled = self.extractor(maps, F.pad(proposals, (1, 0)))
        if self.geometry:
            geometry = box_geometry(proposals / self.extractor.featmap_strides[0], *maps[0].shape[2:])
            pooled = torch.cat([pooled.movedim(1, 3).flatten(1), geometry], 1)  # in the order of memory
        return self.embedding(pooled)

    def _base_predictions(self, features: Tensor, proposals: Tensor) -> Predictions:
        if self.base_head is None:
            raise ValueError("Without its base head, the detector needs refinement heads and an extent cue")
        return Predictions(proposals[:, None].expand(-1, self.num_classes, -1), self.base_head(features))

    def loss(
        self, maps: Sequence[Tensor], proposals: Tensor, tags: Tensor, seeds: MinedBoxes | None, unknown: Tensor | None
    ) -> dict:
        """Losses from (R, 4) proposals and (T,) tags. ``seeds`` teach the first refinement head in WSDDN's place.

        Nothing is taught about the ``unknown`` classes, which the image may or may not show.
        """
        features = self.embed(maps, proposals)
        losses = {}
        teacher: Predictions | MinedBoxes | None = seeds
        if self.base_head or teacher is None:
            base = self._base_predictions(features, proposals)
            losses["loss_image"] = image_loss(base.scores, tags, unknown)
            teacher = teacher or Predictions(base.boxes[:, tags], base.scores.detach()[:, tags])
        if self.refinement:
            losses |= self.refinement.loss(features, proposals, tags, teacher, unknown)
        return losses

    def _look(self, maps: Sequence[Tensor], proposals: Tensor) -> Predictions:
        features = self.embed(maps, proposals)
        return (self.refinement.predict if self.refinement else self._base_predictions)(features, proposals)

    def predict(self, maps: Sequence[Tensor], proposals: Tensor) -> Predictions:
        boxes, scores = self._look(maps, proposals)
        if self.second_look and len(proposals):
            best, labels = scores.max(1)
            rows = best.topk(min(self.second_look, len(best))).indices
            size = proposals.new_tensor(maps[0].shape[:1:-1]).repeat(2) * self.extractor.featmap_strides[0]
            again = self._look(maps, boxes[rows, labels[rows]].clamp(min=0).minimum(size))
            boxes = boxes.index_copy(0, rows, again.boxes)
            scores = scores.index_copy(0, rows, (scores[rows] * again.scores).sqrt())
        return Predictions(boxes, scores)


class Refinement(nn.Module):
    """The refinement heads, and the memory that helps to teach them.

    Args:
        loss_weights: One for each head, so there are K.
        regression: See :class:`RefinementHead`.
        miner: Config of what mines boxes from a head for the next, if there are several or no extent cue.
        sampler: Config of what labels the proposals from those boxes.
        weigher: Config of what weighs the extent cue's boxes, if they do not all count alike.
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
        miner: dict | None = None,
        weigher: dict | None = None,
        memory: dict | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.loss_weights = loss_weights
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
        losses = {}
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
            targets = self.sampler(proposals, mined, similarity, background=self.num_classes)
            losses[f"loss_cls{k + 1}"] = self.loss_weights[k] * refinement_loss(logits, targets, unknown)
            if self.heads[k].regress:
                wanted = self.coder.encode(proposals, targets.boxes)
                losses[f"loss_reg{k + 1}"] = self.loss_weights[k] * regression_loss(offsets, wanted, targets)

        if self.memory:
            classes = F.pad(tags, (0, 1), value=self.num_classes)
            boxes = self._decode(proposals, F.pad(mean_offsets[:, tags], (0, 0, 0, 1)))  # the background has none
            predictions = Predictions(boxes, mean_scores[:, classes])
            instances = mine_representations(predictions, classes, features, **self.reliable)
            self.memory.stage(instances)
            if self.contrastive_loss:
                losses["loss_contrastive"] = self.contrastive_loss(instances, self.memory)
        return losses
