"""From an image file to the detector's input."""

from collections.abc import Sequence

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs, Resize
from mmdet.structures.bbox import BaseBoxes
from mmengine.structures import InstanceData

from mmicl.errors import UserError
from mmicl.registry import TRANSFORMS

from .images import read_image

MIRRORED_DIMS = {"horizontal": (-1,), "vertical": (-2,), "diagonal": (-2, -1)}


@TRANSFORMS.register_module()
class LoadImageFromFile(BaseTransform):
    """Takes the place of mmcv's, whose name mmdet's inferencer looks for. See :func:`read_image`."""

    def transform(self, results: dict) -> dict:
        image = read_image(results["img_path"])
        return results | dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])


@TRANSFORMS.register_module()
class ResizeView(BaseTransform):
    """Resize the image to one of some scales, at random, keeping its shape.

    Args:
        scales: Limits on the (long, short) side.
        divisor: Both sides are rounded to a multiple of this, so that a ViT needs no padding.
    """

    def __init__(self, *, scales: Sequence[tuple[int, int]], divisor: int = 1) -> None:
        self.scales = [(max(scale), min(scale)) for scale in scales]
        self.divisor = divisor

    def pick_scale(self) -> tuple[int, int]:
        return self.scales[np.random.randint(len(self.scales))]

    def size(self, shape: tuple[int, int], scale: tuple[int, int]) -> tuple[int, int]:
        """The height and width that an image of this shape gets at this scale."""
        factor = min(scale[0] / max(shape), scale[1] / min(shape))
        height, width = (max(1, round(side * factor / self.divisor)) * self.divisor for side in shape)
        return height, width

    def resize(self, results: dict, scale: tuple[int, int]) -> dict:
        height, width = self.size(results["img"].shape[:2], scale)
        # Bilinear sampling skips pixels, and so aliases, when it shrinks by more than half.
        interpolation = "area" if results["img"].shape[1] > 1.5 * width else "bilinear"
        return Resize(scale=(width, height), interpolation=interpolation).transform(results)

    def transform(self, results: dict) -> dict:
        return self.resize(results, self.pick_scale())


@TRANSFORMS.register_module()
class PackTaggedInputs(PackDetInputs):
    """Pack as mmdet does, and add ``tags``, and ``unknown``, ``captions`` and ``caption_features`` if there are any.

    Proposals go through the resizes and flips that the image went through, which mmdet's transforms record in
    ``homography_matrix``, so they need no ``ProposalBroadcaster``.
    """

    def transform(self, results: dict) -> dict:
        results = dict(results)
        if results.pop("proposals", None) is not None and "ori_proposals" not in results:
            raise UserError("Load proposals with mmicl.LoadMCGProposals, which also reads mmdet's proposal files.")
        if isinstance(results.get("gt_bboxes"), BaseBoxes):  # mmdet's preprocessor would unwrap them for the metrics
            results["gt_bboxes"] = results["gt_bboxes"].numpy()
        features = results.get("features")
        if features is not None:
            del results["img"]
        packed = super().transform(results)
        sample = packed["data_samples"]
        sample.tags = torch.tensor(results.get("tags", []), dtype=torch.long)
        if "unknown" in results:
            sample.unknown = torch.tensor(results["unknown"], dtype=torch.long)
        for name in ("captions", "caption_features"):
            if name in results:
                setattr(sample, name, results[name])
        if features is not None:
            packed["inputs"] = (
                features.flip(MIRRORED_DIMS[results["flip_direction"]]) if results.get("flip") else features
            )
        if "ori_proposals" in results:
            boxes = project_boxes(results["ori_proposals"], results.get("homography_matrix", np.eye(3)))
            sample.proposals = InstanceData(
                bboxes=torch.from_numpy(boxes), scores=torch.from_numpy(results["proposals_scores"])
            )
        return packed


def project_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The boxes around (R, 4) boxes after a 3x3 affine transform."""
    linear, shift = matrix[:2, :2], matrix[:2, 2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + shift
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(linear).T
    return np.concatenate([centres - halves, centres + halves], 1, dtype=np.float32)
