"""The detector: WSDDN, OICR and ICL differ only in the parts that their configs name."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from mmicl.registry import MODELS, TASK_UTILS

from .backbone_owner import BackboneOwner, Input
from .losses import require_finite
from .postprocess import Postprocessor
from .structures import MinedBoxes, Predictions
from .views import to_original, to_view


@MODELS.register_module()
class TagDetector(BackboneOwner, BaseDetector):
    """Learns from each data sample's ``tags``, and never reads its boxes.

    Args:
        num_classes: C.
        roi_head: Config of the heads.
        test_cfg: Arguments of :class:`Postprocessor`.
        neck: Config of any mmdet neck.
        extent_cue: Config of what teaches the first refinement head, if not the WSDDN head.
        paste: Config of what pastes the cue's objects into other images.
        proposal_sampler: Config of what picks a training step's proposals, if not all.
        kwargs: Those of :class:`BackboneOwner`.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        roi_head: dict,
        test_cfg: dict,
        neck: dict | None = None,
        extent_cue: dict | None = None,
        paste: dict | None = None,
        proposal_sampler: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes
        self.neck = neck and MODELS.build(neck)
        self.extent_cue: Any = extent_cue and MODELS.build(extent_cue, default_args=dict(num_classes=num_classes))
        self.paste: Any = paste and TASK_UTILS.build(paste)
        self.proposal_sampler = proposal_sampler and TASK_UTILS.build(proposal_sampler)
        self.roi_head = MODELS.build(roi_head, default_args=dict(num_classes=num_classes))
        self.postprocess = Postprocessor(**test_cfg)

    def train(self, mode: bool = True) -> "TagDetector":
        super().train(mode)
        if self.paste:  # checkpoints leave the sources out, so each epoch starts without, resumed or not
            self.paste.sources.clear()
        return self

    def _neck(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        if not torch.is_autocast_enabled(maps[0].device.type):
            maps = [values.float() for values in maps]
        return self.neck(maps) if self.neck else maps

    def _image_losses(self, image: Input, sample: DetDataSample) -> dict[str, Tensor]:
        maps, proposals = self._inputs(image, sample)
        tags = sample.tags.to(proposals.device)
        unknown = sample.unknown.to(proposals.device) if "unknown" in sample else None
        with self._precision():
            losses, seeds, pairs = {}, None, proposals[:0]
            if self.extent_cue:
                losses, seeds, masks = self.extent_cue(maps, tags, sample.img_shape, unknown)
                if self.paste:
                    tokens, seeds, pairs = self.paste(maps[0], seeds, masks, sample.img_shape)
                    maps, tags = [tokens], torch.cat([tags, seeds.labels]).unique()
            if self.proposal_sampler:
                proposals = self.proposal_sampler(proposals, seeds, pairs, sample.img_shape)
            losses |= self.roi_head.loss(self._neck(maps), proposals, tags, seeds, unknown)
        return require_finite(losses, sample.get("img_path"))

    def loss(self, batch_inputs: Sequence[Input], batch_data_samples: Sequence[DetDataSample]) -> dict[str, Tensor]:
        first, *rest = map(self._image_losses, batch_inputs, batch_data_samples)
        return {name: sum((each[name] for each in rest), loss) / len(batch_inputs) for name, loss in first.items()}

    def predict_proposals(self, image: Input, sample: DetDataSample) -> Predictions:
        """Each proposal's scores, and its boxes in the original image, before NMS."""
        maps, proposals = self._inputs(image, sample)
        with self._precision():
            boxes, scores = self.roi_head.predict(self._neck(maps), proposals)
        return Predictions(to_original(boxes, sample), scores)

    def detect(self, image: Input, sample: DetDataSample, classes: Sequence[int] | None = None) -> InstanceData:
        """Detections in the original image, of all classes or of some."""
        return self.postprocess(self.predict_proposals(image, sample), classes)

    def mine_seeds(self, image: Input, sample: DetDataSample) -> MinedBoxes:
        """The boxes that the extent cue would teach for the sample's tags, in the view's coordinates."""
        maps = self.maps(image, sample)
        with self._precision():
            return self.extent_cue(maps, sample.tags.to(maps[0].device), sample.img_shape)[1]

    def embed_boxes(self, image: Input, sample: DetDataSample, boxes: Tensor) -> Tensor:
        """The (n, L) feature vectors of (n, 4) boxes in the original image."""
        with self._precision():
            return self.roi_head.embed(self._neck(self.maps(image, sample)), to_view(boxes, sample))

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
