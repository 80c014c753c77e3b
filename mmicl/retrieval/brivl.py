"""BriVL (Huo et al., "WenLan"): two towers that put an image and its captions close together."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from mmicl.features.owner import BackboneOwner, Input
from mmicl.models.icl.losses import require_finite
from mmicl.registry import MODELS

from .negatives import Embedded
from .sets import Sets, Tower


def grid_boxes(cells: int) -> Tensor:
    """The (cells ** 2, 4) squares of a grid over the unit square, row by row."""
    corners = torch.cartesian_prod(torch.arange(cells), torch.arange(cells)).flip(1)
    return torch.cat([corners, corners + 1], 1) / cells


def _identity(path: str) -> int:
    """A number for a photo, the same on every rank. ``img_id`` would repeat where data sets are concatenated."""
    return int(hashlib.sha256(os.fsencode(path)).hexdigest()[:15], 16)


@MODELS.register_module()
class BriVL(BackboneOwner):
    """Learns from each data sample's ``captions``. Predicts its ``image_vector`` and ``caption_vectors``.

    Args:
        extractor: Config of the RoI extractor that pools the regions.
        regions: Beside the whole image: ``grid`` by ``grid`` squares, or the best ``proposals``.
        text_encoder: Config of a :class:`TextEncoder`.
        image_tower: Arguments of a :class:`Tower`. Its ``in_features`` are the extractor's.
        text_tower: Likewise, without ``in_features``.
        negatives: Config of the loss.
        kwargs: Those of :class:`BackboneOwner`.
    """

    def __init__(
        self,
        *,
        extractor: dict,
        regions: dict,
        text_encoder: dict,
        image_tower: dict,
        text_tower: dict,
        negatives: dict,
        half_precision: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(half_precision=half_precision, **kwargs)
        self.extractor = MODELS.build(extractor, default_args=self._build_neck(None, extractor)[1])
        self.proposals = regions.get("proposals")
        self.grid = None if self.proposals else grid_boxes(regions["grid"])
        self.text_encoder = MODELS.build(text_encoder)
        image_tower = dict(image_tower, in_features=image_tower["in_features"] + 4)  # a region's box comes with it
        self.towers = nn.ModuleList(
            [Tower(**image_tower), Tower(in_features=self.text_encoder.out_features, **text_tower)]
        )
        self.negatives = MODELS.build(negatives, default_args=dict(towers=self.towers))

    def _regions(self, image: Input, sample: DetDataSample) -> Sets:
        size = torch.tensor(sample.img_shape[::-1]).repeat(2)
        maps = self.features(image, sample).levels
        places = self._given_proposals(sample)[: self.proposals].cpu() / size if self.grid is None else self.grid
        places = torch.cat([torch.tensor([[0.0, 0, 1, 1]]), places])
        pooled = self.extractor(maps, F.pad(places * size, (1, 0)).to(maps[0].device)).flatten(1)
        members = torch.cat([pooled, places.to(pooled.device)], 1)
        return Sets(members, torch.tensor([len(members)], device=members.device))

    def _tokens(self, samples: Sequence[DetDataSample]) -> Sets:
        if "caption_features" not in samples[0]:
            return self.text_encoder([caption for sample in samples for caption in sample.captions])
        cached = Sets.join(sample.caption_features for sample in samples)
        return Sets(*(field.to(self.data_preprocessor.device) for field in cached))

    def _through(self, tower: nn.Module, sets: Sets) -> Tensor:
        with self._precision():
            return tower(sets)

    def embed_images(self, images: Sequence[Input], samples: Sequence[DetDataSample]) -> Tensor:
        """(n, L) unit vectors."""
        return self._through(self.towers[0], Sets.join(map(self._regions, images, samples)))

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """(n, L) unit vectors."""
        return self._through(self.towers[1], self.text_encoder(texts))

    def loss(self, images: Sequence[Input], samples: Sequence[DetDataSample]) -> dict[str, Tensor]:
        inputs = Sets.join(map(self._regions, images, samples)), self._tokens(samples)
        ids = torch.tensor([_identity(sample.img_path) for sample in samples], device=inputs[0].members.device)
        owners = ids, ids.repeat_interleave(ids.new_tensor([len(sample.captions) for sample in samples]))

        def embed(towers: nn.ModuleList) -> list[Embedded]:
            return list(map(Embedded, map(self._through, towers, inputs), owners))

        return require_finite(self.negatives(self.towers, embed), f"the batch that starts with {samples[0].img_path}")

    def forward(self, inputs: Sequence[Input], data_samples: Sequence[DetDataSample], mode: str = "tensor") -> Any:
        if mode == "loss":
            return self.loss(inputs, data_samples)
        images = self.embed_images(inputs, data_samples)
        captions = self._through(self.towers[1], self._tokens(data_samples))
        if mode == "tensor":
            return images, captions
        counts = [len(sample.captions) for sample in data_samples]
        for sample, image, own in zip(data_samples, images, captions.split(counts)):
            sample.image_vector, sample.caption_vectors = image, own
        return data_samples
