"""The detector: WSDDN, OICR, ICL and the default recipe differ only in the parts that their configs name."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmicl.errors import UserError
from mmicl.features import Features
from mmicl.features.owner import NO_PROPOSALS, BackboneOwner, Input
from mmicl.ops.boxes import areas
from mmicl.registry import MODELS, TASK_UTILS

from .icl.losses import multi_hot, require_finite
from .migration import RETIRED_PARTS, current_weights
from .postprocess import Postprocessor
from .seeded import SeededBatch
from .structures import Predictions


@MODELS.register_module()
class TagDetector(BackboneOwner, BaseDetector):
    """Learns from each data sample's ``seeds`` or, if it has none, from its ``tags``. It never reads true boxes.

    Args:
        num_classes: C.
        roi_head: Config of the heads.
        test_cfg: Arguments of :class:`Postprocessor`.
        neck: Config of any mmdet neck.
        proposer: Config of a first stage that learns from the seeds to make the proposals.
        proposal_sampler: Config of what picks the boxes that seeds are taught on.
        kwargs: Those of :class:`BackboneOwner`.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        roi_head: dict,
        test_cfg: dict,
        neck: dict | None = None,
        proposer: dict | None = None,
        proposal_sampler: dict | None = None,
        **kwargs: Any,
    ) -> None:
        retired = [name for name in RETIRED_PARTS if name in kwargs]
        super().__init__(**{name: value for name, value in kwargs.items() if name not in retired})
        self.retired, self.num_classes = retired, num_classes
        self.neck, layout = self._build_neck(neck, roi_head.get("extractor", {}))
        self.proposer: Any = proposer and MODELS.build(proposer, default_args=dict(layout=layout))
        self.proposal_sampler: Any = proposal_sampler and TASK_UTILS.build(proposal_sampler)
        self.roi_head = MODELS.build(roi_head, default_args=dict(num_classes=num_classes, layout=layout))
        self.postprocess = Postprocessor(**test_cfg)

    def _load_from_state_dict(self, state_dict: dict, *args: Any, **kwargs: Any) -> None:
        for name in state_dict.keys() - current_weights(state_dict).keys():
            del state_dict[name]
        super()._load_from_state_dict(state_dict, *args, **kwargs)

    def check_training_config(self, *, seeded: bool) -> None:
        if self.retired:
            raise UserError(
                f"`model.{self.retired[0]}` is now a step of the training pipeline: see the changelog. If `mmicl fit` "
                "wrote this config, run that again."
            )
        self.roi_head.check_teachers(seeded=seeded)
        if seeded != bool(self.proposal_sampler) or (self.proposer and not seeded):
            raise UserError("mmicl.LoadSeeds and a `proposal_sampler` go together, and a `proposer` needs both.")
        if self.proposer and self.grouping:
            raise UserError("The `grouping` would never be called: the `proposer` makes the proposals. Remove one.")

    def _neck(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        maps = [values.float() for values in maps]
        return self.neck(maps) if self.neck else maps

    def _pool(self, image: Input, sample: DetDataSample) -> Tensor:
        features, proposals = self.features(image, sample), self._given_proposals(sample)
        with self._precision():
            size = proposals.new_tensor(features.view.shape[::-1])
            return self.roi_head.pool(self._neck(features.levels), proposals[None], size[None])

    def _image_losses(self, features: Tensor, sample: DetDataSample) -> dict[str, Tensor]:
        tags = sample.tags.to(features.device)
        unknown = multi_hot(sample.unknown.to(tags.device), self.num_classes).bool() if "unknown" in sample else None
        with self._precision():
            losses = self.roi_head.loss(features, self._given_proposals(sample), tags, unknown)
        return require_finite(losses, sample.get("img_path"))

    def seeded_losses(self, batch: SeededBatch) -> dict[str, Tensor]:
        """With the default recipe's parts, this has no loop and never waits for the device."""
        with self._precision():
            maps = self._neck([batch.maps])
            if self.proposer:
                losses, proposals, odds = self.proposer.loss(maps[0], batch)
            elif batch.proposals is not None:
                losses, proposals, odds = {}, batch.proposals, (areas(batch.proposals) > 0).float()
            else:
                raise UserError(NO_PROPOSALS)
            return losses | self.roi_head.seeded_loss(maps, self.proposal_sampler(proposals, odds, batch), batch)

    def loss(self, batch_inputs: Sequence[Input], batch_data_samples: Sequence[DetDataSample]) -> dict[str, Tensor]:
        if "seeds" in batch_data_samples[0]:
            features = list(map(self.features, batch_inputs, batch_data_samples))
            losses = self.seeded_losses(SeededBatch.collate(features, batch_data_samples, self.num_classes))
            return require_finite(losses, f"the batch that starts with {batch_data_samples[0].get('img_path')}")
        pooled = list(map(self._pool, batch_inputs, batch_data_samples))
        with self._precision():  # all images at once, so that the large weights are read only once
            vectors = self.roi_head.embedding(torch.cat(pooled) if len(pooled) > 1 else pooled[0])
        first, *rest = map(self._image_losses, vectors.split(list(map(len, pooled))), batch_data_samples)
        return {name: sum((each[name] for each in rest), loss) / len(batch_inputs) for name, loss in first.items()}

    def predict_features(
        self, features: Features, proposals: InstanceData | None = None
    ) -> tuple[Predictions, InstanceData]:
        """Each proposal's scores and boxes in the photo, before NMS; and the proposals, if need be the proposer's."""
        with self._precision():
            maps = self._neck(features.levels)
            size = torch.tensor(features.view.shape[::-1], dtype=torch.float32, device=maps[0].device)
            if proposals is None:
                boxes, priors = self.proposer.predict(maps[0], size)
                proposals = InstanceData(bboxes=boxes, priors=priors)
            boxes, scores = self.roi_head.predict(maps, size, proposals.bboxes.to(size.device))
        scores = scores * proposals.priors[:, None] if "priors" in proposals else scores
        return Predictions(features.view.to_photo(boxes), scores), proposals

    def predict_proposals(self, image: Input, sample: DetDataSample) -> Predictions:
        """:meth:`predict_features` of an input. The sample then holds the proposals."""
        features = self.features(image, sample)
        if not self.proposer and "proposals" not in sample:
            raise UserError(NO_PROPOSALS)
        predictions, sample.proposals = self.predict_features(features, sample.get("proposals"))
        return predictions

    def detect(self, image: Input, sample: DetDataSample, classes: Sequence[int] | None = None) -> InstanceData:
        """Detections in the photo, of all classes or of some."""
        return self.postprocess(self.predict_proposals(image, sample), classes)

    def predict(
        self, batch_inputs: Sequence[Input], batch_data_samples: Sequence[DetDataSample]
    ) -> Sequence[DetDataSample]:
        for image, sample in zip(batch_inputs, batch_data_samples):
            sample.pred_instances = self.detect(image, sample)
        return batch_data_samples

    def _forward(self, batch_inputs: Sequence[Input], batch_data_samples: Sequence[DetDataSample]) -> list[Predictions]:
        return list(map(self.predict_proposals, batch_inputs, batch_data_samples))

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        return self._neck(self.backbone(batch_inputs))
