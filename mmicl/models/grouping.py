"""The built-in proposals, as registered parts."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmicl.datasets.transforms import ResizeView
from mmicl.proposals.grouping import group_regions
from mmicl.registry import MODELS, TASK_UTILS

from .preprocessor import ImagePreprocessor


@TASK_UTILS.register_module()
class RegionGrouping:
    """Proposals from a backbone's maps. See :func:`mmicl.proposals.grouping.group_regions`.

    Args:
        hierarchies: For each, the index of the backbone's map and the ``size_power`` to merge it with. The maps must
            be of one size.
    """

    def __init__(
        self, *, hierarchies: Sequence[tuple[int, float]], pair_penalty: float, max_iou: float, max_proposals: int
    ) -> None:
        self.hierarchies = hierarchies
        self.pair_penalty = pair_penalty
        self.max_iou = max_iou
        self.max_proposals = max_proposals

    def __call__(self, maps: Sequence[Tensor], shape: Sequence[int]) -> InstanceData:
        """Proposals in an image of this height and width, from its (1, D, H, W) maps."""
        cells = {}
        for level in {level for level, _ in self.hierarchies}:
            values = maps[level][0].permute(1, 2, 0).float()
            cells[level] = F.normalize(values - values.mean((0, 1)), dim=2).contiguous().cpu().numpy()
        boxes, scores = group_regions(
            [(cells[level], float(size_power)) for level, size_power in self.hierarchies],
            pair_penalty=self.pair_penalty,
            max_iou=self.max_iou,
            limit=self.max_proposals,
        )
        rows, columns = cells[self.hierarchies[0][0]].shape[:2]
        stride = torch.tensor([shape[1] / columns, shape[0] / rows] * 2)
        return InstanceData(bboxes=torch.from_numpy(boxes) * stride, scores=torch.from_numpy(scores))


@MODELS.register_module()
class RegionProposer(nn.Module):
    """From a BGR image to its proposals, for use outside a detector.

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

    def forward(self, image: np.ndarray) -> InstanceData:
        view = torch.from_numpy(self.resize.resize(dict(img=image), self.resize.scales[0])["img"]).permute(2, 0, 1)
        return self.grouping(self.backbone(self.preprocessor.normalise(view)), image.shape[:2])
