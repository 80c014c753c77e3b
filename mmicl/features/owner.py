"""What the detector and BriVL share: a backbone whose maps, if it is frozen, may come from the store."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from torch import Tensor

from mmicl.compute import fast_autocast
from mmicl.errors import UserError
from mmicl.registry import MODELS, TASK_UTILS

from .backbones import ViT
from .maps import Features
from .views import View

# One image: normalised and (1, 3, H, W), or what the frozen backbone made of it.
Input = Tensor | Features
NO_PROPOSALS = (
    "The model has no proposals. Give it a `grouping`, or put mmicl.ComputeProposals or mmicl.LoadMCGProposals into "
    "the pipeline."
)


class BackboneOwner(BaseModel):
    """A batch is a list of unpadded images.

    Args:
        backbone: Config of any mmdet backbone. If none of its parameters is trained, its features can be stored.
        grouping: Config of what makes proposals from a ViT's maps, for samples that bring none.
        half_precision: Whether the layers run in bfloat16 where the hardware has it, with or without ``--amp``.
    """

    def __init__(
        self,
        *,
        backbone: dict,
        grouping: dict | None = None,
        data_preprocessor: dict | None = None,
        half_precision: bool = False,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor or dict(type="mmicl.ImagePreprocessor"))
        self.half_precision = half_precision
        self.backbone = MODELS.build(backbone)
        self.grouping: Any = grouping and TASK_UTILS.build(grouping)
        # With the weights, these decide the maps.
        self.feature_settings = dict(backbone=backbone, preprocessor=data_preprocessor, half_precision=half_precision)
        self.backbone_is_frozen = not any(parameter.requires_grad for parameter in self.backbone.parameters())
        if self.backbone_is_frozen:
            self.backbone.eval()

    def train(self, mode: bool = True) -> Any:
        super().train(mode)
        if self.backbone_is_frozen:
            self.backbone.eval()
        return self

    def check_training_config(self, *, seeded: bool) -> None:
        """Refuse, before any work, a config with a part that training would pass over."""

    def _precision(self) -> AbstractContextManager:
        return fast_autocast(self.data_preprocessor.device) if self.half_precision else nullcontext()

    def _layout(self) -> dict:
        """The arguments of an RoI extractor that follow from the backbone. mmdet's backbones do not state them."""
        vit = isinstance(self.backbone, ViT)
        return dict(out_channels=self.backbone.width, featmap_strides=[self.backbone.stride]) if vit else {}

    def encode(self, image: Tensor, *, aids: bool) -> dict[str, Tensor]:
        """Run the backbone. ``aids`` is as for :meth:`ViT.named_maps`."""
        if isinstance(self.backbone, ViT):
            maps = self.backbone.named_maps(image, aids=aids)
        else:
            with self._precision():
                maps = {f"level{number}": values for number, values in enumerate(self.backbone(image))}
        if self.backbone_is_frozen:  # as the store keeps them, so that it changes no result
            maps = {name: values.bfloat16() for name, values in maps.items()}
        return maps

    def features(self, image: Input, sample: DetDataSample) -> Features:
        """An input's features. The sample then holds any proposals that the grouping makes."""
        grouped = self.grouping is not None and "proposals" not in sample
        features = Features(self.encode(image, aids=grouped), View.of(sample)) if isinstance(image, Tensor) else image
        if grouped:
            sample.proposals = self.grouping(features.maps, features.view.shape)
        return features

    def _given_proposals(self, sample: DetDataSample) -> Tensor:
        if "proposals" not in sample:
            raise UserError(NO_PROPOSALS)
        return sample.proposals.bboxes.to(self.data_preprocessor.device)
