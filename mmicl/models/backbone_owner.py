"""What the detector and BriVL share: a backbone whose maps, if it is frozen, may come from the feature cache."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor

from mmicl.compute import fast_autocast
from mmicl.errors import UserError
from mmicl.registry import MODELS, TASK_UTILS

from .structures import FeatureMaps

# One image: normalised and (1, 3, H, W), or what the frozen backbone made of it.
Input = Tensor | FeatureMaps


class BackboneOwner(BaseModel):
    """A batch is a list of unpadded images.

    Args:
        backbone: Config of any mmdet backbone. If none of its parameters is trained, its features can be cached.
        grouping: Config of what makes proposals from the backbone's maps, for samples that bring none.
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
        self.backbone_is_frozen = not any(parameter.requires_grad for parameter in self.backbone.parameters())
        if self.backbone_is_frozen:
            self.backbone.eval()

    def train(self, mode: bool = True) -> Any:
        super().train(mode)
        if self.backbone_is_frozen:
            self.backbone.eval()
        return self

    def _precision(self) -> AbstractContextManager:
        return fast_autocast(self.data_preprocessor.device) if self.half_precision else nullcontext()

    def encode(self, image: Tensor, *, propose: bool = True) -> tuple[FeatureMaps, InstanceData | None]:
        """What can be cached of an image: the backbone's maps and the built-in proposals, if there is a grouping."""
        with self._precision():
            maps = tuple(self.backbone(image))
        if self.backbone_is_frozen:  # as the cache stores them, so that it changes no result
            maps = tuple(values.bfloat16() for values in maps)
        return FeatureMaps(maps), self.grouping(maps, image.shape[2:]) if propose and self.grouping else None

    def maps(self, image: Input, sample: DetDataSample) -> Sequence[Tensor]:
        """The backbone's maps. The sample then holds any built-in proposals."""
        if isinstance(image, Tensor):
            image, proposals = self.encode(image, propose="proposals" not in sample)
            if proposals is not None:
                sample.proposals = proposals
        return image.maps

    def _inputs(self, image: Input, sample: DetDataSample) -> tuple[Sequence[Tensor], Tensor]:
        """The backbone's maps and the proposals."""
        maps = self.maps(image, sample)
        if "proposals" not in sample:
            raise UserError(
                "The model has no proposals. Give it a `grouping`, or put mmicl.ComputeProposals or "
                "mmicl.LoadMCGProposals into the pipeline."
            )
        return maps, sample.proposals.bboxes.to(maps[0].device)
