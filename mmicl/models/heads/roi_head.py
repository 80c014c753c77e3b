"""WSDDN, OICR and ICL: one RoI head, with different parts in its config."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor

from mmicl.errors import UserError
from mmicl.models.icl.losses import image_loss
from mmicl.models.seeded import SeededBatch
from mmicl.models.structures import Predictions
from mmicl.ops.boxes import box_geometry, clip_boxes
from mmicl.registry import MODELS

from .layers import WSDDNHead
from .refinement import Refinement

GEOMETRY = 8  # numbers from box_geometry


@MODELS.register_module()
class RefinementRoIHead(BaseModule):
    """A WSDDN head, and K refinement heads that each learn from the one before (Eq. 5).

    Args:
        num_classes: C.
        extractor: Config of an RoI extractor.
        embedding: Config of the layers that give F_V.
        refinement: Arguments of :class:`Refinement`. None leaves WSDDN.
        base_head: False leaves the WSDDN head out, for a detector whose seeds take its place.
        geometry: Whether the embedding also gets :func:`box_geometry`.
        second_look: At test time this many of the best boxes are pooled again, where the regressor put them. Their
            score is the geometric mean of both looks.
        second_move: Whether the second look moves them again.
        layout: The extractor's arguments that follow from the backbone and the neck.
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
        second_move: bool = True,
        layout: dict | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.geometry = geometry
        self.second_look = second_look
        self.second_move = second_move
        self.extractor = MODELS.build(extractor, default_args=layout)
        rows, columns = self.extractor.roi_layers[0].output_size
        pooled = self.extractor.out_channels * rows * columns + GEOMETRY * geometry
        self.embedding = MODELS.build(embedding, default_args=dict(in_features=pooled))
        self.base_head = WSDDNHead(in_features=self.embedding.width, num_classes=num_classes) if base_head else None
        self.refinement: Any = refinement and Refinement(
            width=self.embedding.width, num_classes=num_classes, **refinement
        )

    def check_teachers(self, *, seeded: bool) -> None:
        """Refuse a part that training would never call, and a head that nothing would teach."""
        heads = self.refinement
        if seeded and (self.base_head or not heads):
            raise UserError("Seeds teach a refinement head in WSDDN's place. Set `refinement`, and `base_head=False`.")
        if not seeded and not self.base_head:
            raise UserError(
                "Without `base_head`, the heads need seeds. Put mmicl.LoadSeeds into the training pipeline."
            )
        if heads and bool(heads.miner) != (len(heads.heads) > seeded):
            raise UserError(
                "The `miner` would never be called: seeds teach the only head. Remove it, or add to `loss_weights`."
                if heads.miner
                else "A refinement head that seeds do not teach needs a `miner`."
            )
        if heads and heads.weigher and not seeded:
            raise UserError("The `weigher` would never be called: it weighs seeds, and the pipeline gives none.")

    def pool(self, maps: Sequence[Tensor], proposals: Tensor, sizes: Tensor) -> Tensor:
        """F_R, (B * R, ...), of (B, R, 4) proposals in images whose widths and heights are the (B, 2) ``sizes``."""
        owners = torch.arange(len(proposals), device=proposals.device)[:, None].expand(proposals.shape[:2]).flatten()
        boxes = proposals.flatten(0, 1)
        pooled = self.extractor(maps, torch.cat([owners[:, None], boxes], 1))
        if self.geometry:
            stride = self.extractor.featmap_strides[0]
            geometry = box_geometry(boxes / stride, sizes[owners] / stride)
            pooled = torch.cat([pooled.movedim(1, 3).flatten(1), geometry], 1)  # in the order of memory
        return pooled

    def _base_predictions(self, features: Tensor, proposals: Tensor) -> Predictions:
        if self.base_head is None:
            raise UserError("Without its base head, the detector needs refinement heads.")
        return Predictions(proposals[:, None].expand(-1, self.num_classes, -1), self.base_head(features))

    def loss(self, features: Tensor, proposals: Tensor, tags: Tensor, unknown: Tensor | None) -> dict:
        """One image's losses, from its F_V, (R, 4) proposals and (T,) tags.

        Nothing is taught about the classes in the (C,) mask ``unknown``, which the image may or may not show.
        """
        base = self._base_predictions(features, proposals)
        losses = dict(loss_image=image_loss(base.scores, tags, unknown))
        if self.refinement:
            teacher = Predictions(base.boxes[:, tags], base.scores.detach()[:, tags])
            losses |= self.refinement.loss(features, proposals, tags, teacher, unknown)
        return losses

    def seeded_loss(self, maps: Sequence[Tensor], proposals: Tensor, batch: SeededBatch) -> dict:
        """A batch's losses, from (B, R, 4) proposals. The seeds teach the first refinement head."""
        if len(proposals) > 1 and (self.refinement.memory or self.refinement.miner):
            raise UserError(
                "The memory and the miners work on one image's tags. Set `train_dataloader.batch_size` to 1."
            )
        features, (boxes, seeds) = (
            self.embedding(self.pool(maps, proposals, batch.sizes)),
            batch.side_by_side(proposals),
        )
        unknown = batch.unknown[:, None].expand(-1, proposals.shape[1], -1).flatten(0, 1)
        return self.refinement.loss(features, boxes, batch.tags, seeds, unknown)

    def _look(self, maps: Sequence[Tensor], size: Tensor, proposals: Tensor) -> Predictions:
        features = self.embedding(self.pool(maps, proposals[None], size[None]))
        return (self.refinement.predict if self.refinement else self._base_predictions)(features, proposals)

    def predict(self, maps: Sequence[Tensor], size: Tensor, proposals: Tensor) -> Predictions:
        """For one image of this (2,) width and height."""
        boxes, scores = self._look(maps, size, proposals)
        if self.second_look and len(proposals):
            best, labels = scores.max(1)
            rows = best.topk(min(self.second_look, len(best))).indices
            again = self._look(maps, size, clip_boxes(boxes[rows, labels[rows]], size))
            boxes = boxes.index_copy(0, rows, again.boxes) if self.second_move else boxes
            scores = scores.index_copy(0, rows, (scores[rows] * again.scores).sqrt())
        return Predictions(boxes, scores)
