"""Train on windows of maps that are too large for a step."""

import numpy as np
import torch
from mmcv.transforms import BaseTransform

from mmicl.ops.boxes import areas, clip_boxes
from mmicl.registry import TRANSFORMS

MIN_VISIBLE = 0.3  # of a seed, or of the window if that is smaller


@TRANSFORMS.register_module()
class CropAroundSeeds(BaseTransform):
    """Cuts a window out of the ``features`` and the ``seeds``. It goes between LoadSeeds and PasteInstances.

    Args:
        side: Of the window, in cells. A smaller map stays whole.
        prob: The share of windows that hold a seed's centre. The others lie anywhere.
    """

    def __init__(self, *, side: int, prob: float) -> None:
        self.side = side
        self.prob = prob

    def transform(self, results: dict) -> dict:
        features, seeds = results["features"], results["seeds"]
        grid = np.array(features.levels[0].shape[2:])
        sides = grid.clip(max=self.side)
        starts = np.random.randint(grid - sides + 1)
        if len(seeds.labels) and np.random.rand() < self.prob:
            box = features.view.to_view(seeds.boxes[np.random.randint(len(seeds.labels))]) / features.stride("tokens")
            centre = (box[:2] + box[2:]).flip(0).numpy() / 2
            starts = (centre - np.random.uniform(0.1, 0.9, 2) * sides).round().astype(int).clip(0, grid - sides)
        rows, columns = (slice(int(start), int(start + side)) for start, side in zip(starts, sides))
        features = features.crop(rows, columns)
        view, size = features.view, torch.tensor(features.view.shape[::-1])
        boxes = view.to_view(seeds.boxes)
        clipped = clip_boxes(boxes, size)
        visible = areas(clipped) > MIN_VISIBLE * areas(boxes).clamp(max=int(size.prod()))
        seeds = seeds._replace(boxes=view.to_photo(clipped), masks=seeds.masks[:, rows, columns]).take(visible)
        matrix = np.diag([*view.scale, 1.0])
        matrix[:2, 2] = -np.multiply(view.offset, view.scale)
        blank = results["img"][: view.shape[0], : view.shape[1]]
        return results | dict(features=features, seeds=seeds, img=blank, img_shape=view.shape, homography_matrix=matrix)
