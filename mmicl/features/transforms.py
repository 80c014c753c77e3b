"""From the store, or from pixels, to a model's input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs
from mmdet.structures.bbox import BaseBoxes
from mmengine.structures import InstanceData

from mmicl.datasets import ResizeView
from mmicl.errors import UserError
from mmicl.registry import TRANSFORMS

from .owner import BackboneOwner
from .photo_cache import content_keys
from .store import FeatureStore


@dataclass
class Preparation:
    """What the steps of one pipeline are told before its first photo, in their order."""

    model: BackboneOwner
    infos: Sequence[dict]  # the data set's
    stores: Sequence[FeatureStore] = ()  # one for each scale, once ``LoadFeatures`` has had its turn
    seeds: Callable[[str], Any] | None = None  # from a photo's path to its seeds, once ``LoadSeeds`` has

    def store(self, step: object) -> FeatureStore:
        """The first scale's, which the later stages work from."""
        if not self.stores:
            raise UserError(f"In the pipeline, {type(step).__name__} must come after mmicl.LoadFeatures.")
        return self.stores[0]


class PreparedTransform(BaseTransform):
    """A step that works on the whole data set first, and then looks each photo up. ``StageHook`` prepares it."""

    def prepare(self, preparation: Preparation) -> None:
        raise NotImplementedError


@TRANSFORMS.register_module()
class LoadFeatures(ResizeView, PreparedTransform):
    """A ``ResizeView`` that adds the frozen backbone's stored ``features`` of the view, and needs no pixels.

    Of mmdet's transforms of pixels, only ``RandomFlip`` may follow. Outside a runner, as in mmdet's inferencer, there
    is no store, and it resizes the pixels that a ``LoadImageFromFile`` before it gave.
    """

    stores: Sequence[FeatureStore] = ()

    def prepare(self, preparation: Preparation) -> None:
        if not preparation.model.backbone_is_frozen:
            raise UserError("mmicl.LoadFeatures needs a frozen backbone. Use LoadImageFromFile and mmicl.ResizeView.")
        keys = content_keys(info["img_path"] for info in preparation.infos)
        self.stores = preparation.stores = [FeatureStore(preparation.model, keys, self, scale) for scale in self.scales]
        self.aids = preparation.model.grouping is not None

    def transform(self, results: dict) -> dict:
        if not self.stores:
            if "img" not in results:
                raise UserError("Without mmicl.StageHook, mmicl.LoadFeatures needs a LoadImageFromFile before it.")
            return super().transform(results)
        if "homography_matrix" in results:
            raise UserError(
                "mmicl.LoadFeatures gives the whole photo's features, so no crop or flip may come before it."
            )
        features = self.stores[np.random.randint(len(self.stores))].load(results["img_path"], aids=self.aids)
        return results | dict(
            features=features,
            img=np.broadcast_to(np.uint8(0), (*features.view.shape, 3)),  # takes no memory; RandomFlip needs its shape
            img_shape=features.view.shape,
            ori_shape=features.view.photo_shape,
            scale_factor=features.view.scale,
            homography_matrix=np.diag([*features.view.scale, 1]),
        )


@TRANSFORMS.register_module()
class PackTaggedInputs(PackDetInputs):
    """Pack as mmdet does, and add ``tags``, and any ``unknown``, ``seeds``, ``captions`` and ``caption_features``.

    Proposals and seeds go through the resizes and flips that the image went through, which mmdet's transforms record
    in ``homography_matrix``, so they need no ``ProposalBroadcaster``.
    """

    def transform(self, results: dict) -> dict:
        results = dict(results)
        if results.pop("proposals", None) is not None and "ori_proposals" not in results:
            raise UserError("Load proposals with mmicl.LoadMCGProposals, which also reads mmdet's proposal files.")
        if isinstance(results.get("gt_bboxes"), BaseBoxes):  # mmdet's preprocessor would unwrap them for the metrics
            results["gt_bboxes"] = results["gt_bboxes"].numpy()
        features = results.get("features")
        if features and (any((blank := results.pop("img")).strides) or blank.shape[:2] != features.view.shape):
            raise UserError(
                "After mmicl.LoadFeatures there are no pixels to change. Of such steps, only RandomFlip works."
            )
        packed = super().transform(results)
        sample, matrix = packed["data_samples"], results.get("homography_matrix", np.eye(3))
        sample.tags = torch.tensor(results.get("tags", []), dtype=torch.long)
        if "unknown" in results:
            sample.unknown = torch.tensor(results["unknown"], dtype=torch.long)
        for name in ("captions", "caption_features"):
            if name in results:
                setattr(sample, name, results[name])
        if features is not None:
            packed["inputs"] = features.flip(results["flip_direction"]) if results.get("flip") else features
        if "ori_proposals" in results:
            boxes = project_boxes(results["ori_proposals"], matrix)
            sample.proposals = InstanceData(bboxes=boxes, scores=torch.from_numpy(results["proposals_scores"]))
        if seeds := results.get("seeds"):
            sample.seeds = seeds._replace(boxes=project_boxes(seeds.boxes.numpy(), matrix), masks=None)
            sample.decoys = project_boxes(results.get("decoys", seeds.boxes[:0]).numpy(), matrix)
        return packed


def project_boxes(boxes: np.ndarray, matrix: np.ndarray) -> torch.Tensor:
    """The boxes around (R, 4) boxes after a 3x3 affine transform."""
    linear, shift = matrix[:2, :2], matrix[:2, 2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + shift
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2 @ np.abs(linear).T
    return torch.from_numpy(np.concatenate([centres - halves, centres + halves], 1, dtype=np.float32))
