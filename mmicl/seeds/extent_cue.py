"""Where objects begin and end, on a ViT.

Any patch of a ViT names the class of its object, so WSDDN has no reason to prefer the whole to a part. This source
draws each tag's objects from a map of the patches instead.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.compute import fast_dtype, parallel_map
from mmicl.features import Features
from mmicl.ops.attention import attend
from mmicl.ops.boxes import areas
from mmicl.registry import TASK_UTILS

from .directions import Direction, DirectionFinder
from .halos import solid_side, without_halos
from .patches import Patches, fit_saliency
from .picking import picked_seeds
from .records import Seeds, TaggedFeatures
from .regions import region_seeds, unit_range

TRIAL_PHOTOS = 10  # on which a class's objects are measured
MAX_SMOOTHED = 4096  # cells; smoothing takes the square of their number


@TASK_UTILS.register_module()
class ExtentCue:
    """A linear map of the tokens for each class, and one of two ways from that to boxes. It takes on every class.

    Args:
        saliency_ridge: See :func:`fit_saliency`.
        directions: Settings of :class:`DirectionFinder`.
        smoothing: Temperature of the softmax over the tokens' cosines, by which the maps of regions are smoothed.
        regions: Settings of :func:`region_seeds`, which outlines most classes.
        picking: Settings of :func:`picked_seeds`, with the config of its ``grouping``.
        small: A class's boxes are picked if it covers less than this ``area`` of a photo and they are less than
            ``side`` cells long. Above this ``contrast`` its regions must be that short too, since a picked box may be a
            part of the object; and if they are, its boxes are cut to their colours.
        crowded: They are also picked if it covers more than this ``area``, with at least ``count`` boxes that are
            ``side`` cells long. Smaller ones are the specks of a texture.
    """

    def __init__(
        self,
        *,
        saliency_ridge: float,
        directions: dict,
        smoothing: float,
        regions: dict,
        picking: dict,
        small: dict,
        crowded: dict,
    ) -> None:
        self.saliency_ridge = saliency_ridge
        self.directions = directions
        self.smoothing = smoothing
        self.regions, self.spread = regions, regions["outline"]["spread"]
        self.picking = dict(picking, grouping=TASK_UTILS.build(picking["grouping"]))
        self.small = small
        self.crowded = crowded

    def learn(self, photos: TaggedFeatures) -> Tensor:
        patches = Patches.of(photos, fit_saliency(photos, self.saliency_ridge))
        present, absent = photos.present[patches.photos], photos.absent[patches.photos]
        self.found: dict[int, Direction] = DirectionFinder(patches, **self.directions)(present, absent)
        self.peaks, self.extents = torch.zeros(2, present.shape[1], patches.tokens.shape[2])
        for label, direction in self.found.items():
            self.peaks[label], self.extents[label] = direction.peak, direction.extent

        def measure(label: int, *, picked: bool) -> tuple[float, float]:
            """How many seeds the class gets in a photo, and how many cells long they are: the medians."""
            counts, sides = [], []
            for index in patches.photos[present[:, label]][:TRIAL_PHOTOS].tolist():
                features, tags = photos.features(index, aids=True), photos.present[index].nonzero()[:, 0]
                seeds = self._seeds(features, tags, (tags != label) | picked)
                seeds = seeds.take(seeds.labels == label)
                counts.append(len(seeds.labels))
                sides.append(float(areas(features.view.to_view(seeds.boxes) / features.stride("tokens")).sqrt().mean()))
                if counts[-1] and not picked:
                    sides[-1] = min(sides[-1], solid_side(features, seeds.masks.numpy(), self.spread))
            return float(torch.tensor(counts).float().quantile(0.5)), float(torch.tensor(sides).nanquantile(0.5))

        def choose(label: int) -> tuple[bool, bool]:
            """Whether the class's boxes are picked, and whether they may have a halo."""
            found, small, crowded = self.found[label], self.small, self.crowded
            if found.area > crowded["area"]:
                count, side = measure(label, picked=True)
                return count >= crowded["count"] and side >= crowded["side"], False
            clear = found.contrast > small["contrast"]
            if found.area >= small["area"] or (clear and measure(label, picked=False)[1] >= small["side"]):
                return False, False
            return measure(label, picked=True)[1] < small["side"], clear

        self.picked, self.haloed = torch.ones(2, present.shape[1], dtype=torch.bool)
        for label, choice in zip(self.found, list(parallel_map(choose, self.found))):
            self.picked[label], self.haloed[label] = choice
        return torch.ones_like(self.picked)

    def _smoothed(self, tokens: Tensor, maps: Tensor) -> Tensor:
        """(n, k) values of (n, D) tokens, each averaged over the tokens that are like it."""
        unit = F.normalize(tokens, dim=1)[None].to(fast_dtype(tokens.device.type))
        maps = maps - maps.mean(0)  # so that low precision is spent on the differences between patches
        return attend(unit, unit, maps[None].to(unit.dtype), scale=1 / self.smoothing).float()

    def __call__(self, features: Features, tags: Tensor) -> Seeds:
        seeds, stride = self._seeds(features, tags, self.picked[tags]), features.stride("tokens")
        if (haloed := self.haloed[seeds.labels]).any():
            boxes = without_halos(features, features.view.to_view(seeds.boxes[haloed]) / stride, self.spread)
            seeds.boxes[haloed] = features.view.to_photo(boxes * stride)
        return seeds

    def _seeds(self, features: Features, tags: Tensor, picked: Tensor) -> Seeds:
        tokens = features.cells("tokens").flatten(0, 1).float()
        maps = tokens @ self.peaks[tags].where(picked[:, None], self.extents[tags]).T.to(tokens.device)
        if not picked.all() and len(tokens) <= MAX_SMOOTHED:  # which would wash a small object out
            maps = maps.where(picked.to(maps.device), self._smoothed(tokens, maps))
        maps = unit_range(maps).cpu()
        maps = maps * (maps == maps.amax(1, keepdim=True))
        ways: list[tuple[Callable, Tensor, dict]]
        ways = [(picked_seeds, picked, self.picking), (region_seeds, ~picked, self.regions)]
        return Seeds.join([way(features, maps[:, own], tags[own], **cfg) for way, own, cfg in ways if own.any()])
