"""The built-in proposals, as registered parts."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmicl.datasets.transforms import ResizeView
from mmicl.features.preprocessor import ImagePreprocessor
from mmicl.io.images import Photo
from mmicl.ops.reduce import principal_directions
from mmicl.registry import MODELS, TASK_UTILS

from .grouping import group_regions
from .superpixels import superpixels


@TASK_UTILS.register_module()
class RegionGrouping:
    """Proposals from :class:`ViT`'s three maps. See :func:`mmicl.proposals.grouping.group_regions`.

    Args:
        step: Side of a superpixel, in pixels of the colour map.
        hierarchies: For each, its ``size_power`` and the weights of ``tokens``, ``keys`` and ``colours``.
    """

    def __init__(
        self,
        *,
        step: float,
        hierarchies: Sequence[dict],
        pair_penalty: float,
        slender_penalty: float,
        max_iou: float,
        max_proposals: int,
    ) -> None:
        self.step = step
        self.hierarchies = hierarchies
        self.ranking = dict(pair_penalty=pair_penalty, slender_penalty=slender_penalty, max_iou=max_iou)
        self.max_proposals = max_proposals

    def __call__(self, maps: Mapping[str, Tensor], shape: Sequence[int]) -> InstanceData:
        """Proposals in an image of this height and width, from its (1, D, H, W) maps."""
        tokens, keys, colours = (maps[name][0].movedim(0, 2).float().cpu() for name in ("tokens", "keys", "colours"))
        tokens = principal_directions(tokens.flatten(0, 1), keys.shape[2]).view_as(keys)
        leaves, size = superpixels(colours.numpy(), self.step), torch.tensor(colours.shape[1::-1])
        where = (2 * torch.from_numpy(leaves.centres) / size - 1)[None, None]

        def at_leaves(cells: Tensor) -> np.ndarray:
            sampled = F.grid_sample(cells.movedim(2, 0)[None], where, padding_mode="border", align_corners=False)
            return F.normalize(sampled[0, :, 0].T.contiguous(), dim=1).numpy()

        parts = dict(tokens=at_leaves(tokens), keys=at_leaves(keys), colours=leaves.colours)
        hierarchies = [
            (np.hstack([parts[name] * each[name] for name in parts if name in each]), float(each["size_power"]))
            for each in self.hierarchies
        ]
        boxes, scores = group_regions(leaves, hierarchies, limit=self.max_proposals, **self.ranking)
        stride = (torch.tensor(shape[::-1]) / size).repeat(2)
        return InstanceData(bboxes=torch.from_numpy(boxes) * stride, scores=torch.from_numpy(scores))


@MODELS.register_module()
class RegionProposer(nn.Module):
    """From a photo to its proposals, for use outside a detector.

    Args:
        backbone: Config of a frozen backbone.
        grouping: Config of a :class:`RegionGrouping`.
        scale: Limits on the long and short side of what the backbone sees.
        divisor: Its patch size.
    """

    def __init__(self, *, backbone: dict, grouping: dict, scale: tuple[int, int], divisor: int) -> None:
        super().__init__()
        self.resize = ResizeView(scales=[scale], divisor=divisor)
        self.preprocessor = ImagePreprocessor()
        self.backbone = MODELS.build(backbone)
        self.grouping = TASK_UTILS.build(grouping)

    def forward(self, photo: Photo) -> InstanceData:
        view = self.resize.view(photo, self.resize.scales[0])
        return self.grouping(self.backbone.named_maps(self.preprocessor.normalise(view), aids=True), photo.shape)
