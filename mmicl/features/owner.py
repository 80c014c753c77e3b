"""What the detector and BriVL share: a backbone whose maps, if it is frozen, may come from the store."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from math import log2
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmicl.compute import fast_autocast
from mmicl.errors import UserError
from mmicl.registry import MODELS, TASK_UTILS

from .backbones import DilatedVGG16, ViT
from .maps import Features
from .views import View

# One image: normalised and (1, 3, H, W), or what the frozen backbone made of it.
Input = Tensor | Features
NO_PROPOSALS = (
    "The model has no proposals. Give it a `grouping`, or put mmicl.ComputeProposals or mmicl.LoadMCGProposals into "
    "the pipeline."
)
PROBE_SIDE = 224  # strides of 14, 16 and 32 all divide it


@torch.no_grad()
def _probe(module: nn.Module, inputs: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    """A backbone's or a neck's maps, without moving its running statistics."""
    training = module.training
    module.eval()
    maps = module(inputs)
    module.train(training)
    if not isinstance(maps, list | tuple) or not all(isinstance(each, Tensor) and each.ndim == 4 for each in maps):
        raise UserError(f"{type(module).__name__} must return a tuple of (B, D, H, W) maps, as mmdet's parts do.")
    return maps


def _layout_of(maps: Sequence[Tensor], extractor: dict) -> dict:
    first = maps[0].shape[3]
    # A coarse map's side is rounded up, so its stride is taken to be the first's times a power of two.
    strides = [round(PROBE_SIDE / first) * 2 ** round(log2(first / each.shape[3])) for each in maps]
    widths = [each.shape[1] for each in maps[: len(extractor.get("featmap_strides", maps))]]
    widths = [sum(widths)] if extractor.get("join") else widths
    if len(set(widths)) > 1:
        raise UserError(
            f"The maps have {widths} channels, and RoI pooling needs one width. Choose one map with the backbone's "
            "`out_indices`, set the extractor's `join`, or add a `neck` such as mmdet.FPN."
        )
    if extractor.get("out_channels", widths[0]) != widths[0]:
        raise UserError(f"The maps have {widths[0]} channels. Remove the extractor's `out_channels`, which differs.")
    return dict(out_channels=widths[0], featmap_strides=strides)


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

    def _build_neck(self, neck: dict | None, extractor: dict) -> tuple[Any, dict]:
        """The neck, if there is a config, and the arguments of an RoI extractor that follow from the maps.

        mmdet's parts do not state their widths and strides, so they are shown a blank image.
        """
        if isinstance(self.backbone, ViT | DilatedVGG16):
            maps: Sequence[Tensor] = [torch.zeros(1, self.backbone.width, *[PROBE_SIDE // self.backbone.stride] * 2)]
        else:
            maps = _probe(self.backbone, torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
        if not neck:
            return None, _layout_of(maps, extractor)
        widths = [each.shape[1] for each in maps]
        stock = getattr(MODELS.get(neck["type"]), "__module__", "").startswith("mmdet.")  # those take every map
        built = MODELS.build(neck, default_args=dict(in_channels=widths if stock else widths[0]))
        return built, _layout_of(_probe(built, maps), extractor)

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
