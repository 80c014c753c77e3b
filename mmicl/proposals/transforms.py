"""Transforms that give an image its proposals, for detectors that do not make their own."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmicl.compute import arithmetic, select_device
from mmicl.errors import UserError, bullet_list
from mmicl.features import Preparation, PreparedTransform
from mmicl.features.photo_cache import PhotoCache, content_keys
from mmicl.io.images import Photo
from mmicl.registry import MODELS, TRANSFORMS
from mmicl.tensor_cache import weights_digest

from .conventions import CONVENTIONS, best_boxes, convert_checked
from .store import ProposalStore


class ProposalSource(PreparedTransform):
    """Adds ``proposals`` and ``proposals_scores`` as mmdet's ``LoadProposals`` does, so it serves stock detectors too.

    It also adds ``ori_proposals``, which no transform changes, for ``PackTaggedInputs``.

    Args:
        min_size: A box that is narrower or lower than this many pixels of the original image is dropped.
    """

    def __init__(self, *, min_size: float = 0) -> None:
        self.min_size = min_size

    def proposals(self, results: dict) -> tuple[np.ndarray, np.ndarray]:
        """(R, 4) boxes in the original image and (R,) scores, best first."""
        raise NotImplementedError

    def transform(self, results: dict) -> dict:
        boxes, scores = self.proposals(results)
        large = (boxes[:, 2:] - boxes[:, :2] >= self.min_size).all(1)
        boxes, scores = boxes[large], scores[large]
        return results | dict(ori_proposals=boxes, proposals=boxes.copy(), proposals_scores=scores)


@TRANSFORMS.register_module()
class LoadMCGProposals(ProposalSource):
    """Read proposals from a folder of MCG's per-image ``.mat`` files, or from any file in docs/proposals.md.

    Args:
        path: The folder or file.
        max_proposals: How many of the best to keep.
        convention: How the file spells a box, if not as its format usually does: a key of ``CONVENTIONS``.
    """

    def __init__(self, *, path: str, max_proposals: int = 2000, convention: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if convention is not None and convention not in CONVENTIONS:
            raise UserError(f"Unknown box convention {convention!r}. Choose one of {', '.join(CONVENTIONS)}.")
        self.path = path
        self.max_proposals = max_proposals
        self.convention = convention

    @cached_property
    def store(self) -> ProposalStore:
        return ProposalStore(self.path)

    def _position(self, info: dict) -> int | None:
        if not self.store.has_ids:
            return info.get("sample_idx")
        image = Path(info.get("img_path") or "")
        names = [f"{image.parent.name}/{image.name}", image.name]
        return self.store.find([*names, str(info["img_id"])] if "sample_idx" in info else names)

    def _require(self, infos: Sequence[dict]) -> list[int]:
        positions = [self._position(info) for info in infos]
        missing = [str(info.get("img_path")) for info, position in zip(infos, positions) if position is None]
        if missing:
            raise UserError(
                f"{self.path} has no proposals for {len(missing)} images. Is it for another split?"
                + bullet_list(missing, 20)
            )
        return [position for position in positions if position is not None]

    def prepare(self, preparation: Preparation) -> None:
        infos = preparation.infos
        if not self.store.has_ids and len(self.store) != len(infos):
            raise UserError(
                f"{self.path} has no image ids, so it must list the data set's {len(infos)} images in order, but it "
                f"has {len(self.store)} entries."
            )
        self._require(infos)

    def proposals(self, results: dict) -> tuple[np.ndarray, np.ndarray]:
        rows = self.store[self._require([results])[0]]
        boxes = convert_checked(
            rows[:, :4],
            self.convention or self.store.convention,
            results.get("ori_shape") or (results["height"], results["width"]),
            trusted=self.convention is not None,
            source=f"{Path(results['img_path']).name} in {self.path}",
        )
        return best_boxes(boxes, rows[:, 4], self.max_proposals)


@TRANSFORMS.register_module()
class ComputeProposals(ProposalSource):
    """The built-in proposals, for a detector on another backbone. Place it before any resize or flip.

    Args:
        proposer: Config of a ``RegionProposer``.
        max_proposals: How many of its best to keep, if not all. The grouping ranks better when it makes more.
    """

    def __init__(self, *, proposer: dict, max_proposals: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.proposer_cfg = proposer
        self.max_proposals = max_proposals
        self.cache: PhotoCache | None = None

    @cached_property
    def proposer(self) -> Any:
        return MODELS.build(self.proposer_cfg).to(select_device())

    def _compute(self, photo: Photo) -> dict[str, Tensor]:
        proposals = self.proposer(photo)
        return dict(boxes=proposals.bboxes.cpu(), scores=proposals.scores.cpu())

    def prepare(self, preparation: Preparation) -> None:
        recipe = dict(self.proposer_cfg, weights=weights_digest(self.proposer), arithmetic=arithmetic(select_device()))
        self.cache = PhotoCache("proposals", recipe, content_keys(info["img_path"] for info in preparation.infos))
        size = self.proposer.grouping.max_proposals * 5 * torch.float32.itemsize
        self.cache.fill_from_pixels(self._compute, lambda shape: size, self.proposer.resize.min_side)
        del self.proposer  # DataLoader workers need only the cache

    def proposals(self, results: dict) -> tuple[np.ndarray, np.ndarray]:
        if self.cache is not None and results.get("img_path") in self.cache.keys:
            entry = self.cache.load(results["img_path"])
        elif "homography_matrix" in results:
            raise UserError("ComputeProposals must stand before any resize or flip in the pipeline.")
        else:
            entry = self._compute(Photo.whole(results["img"]))
        return entry["boxes"][: self.max_proposals].numpy(), entry["scores"][: self.max_proposals].numpy()


@TRANSFORMS.register_module()
class GroupProposals(PreparedTransform):
    """Runs the model's own ``grouping`` once on each photo's stored features, and not at every step."""

    cache: PhotoCache | None = None

    def prepare(self, preparation: Preparation) -> None:
        store, grouping = preparation.store(self), preparation.model.grouping
        if grouping is None:
            raise UserError("The pipeline has mmicl.GroupProposals, but the model has no `grouping`.")

        def compute(path: str) -> dict[str, Tensor]:
            features = store.load(path, aids=True)
            found = grouping(features.maps, features.view.shape)
            return dict(boxes=features.view.to_photo(found.bboxes), scores=found.scores)

        self.cache = PhotoCache("proposals", dict(vars(grouping), features=store.cache.recipe), store.cache.keys)
        self.cache.fill(compute, self.cache.missing())

    def transform(self, results: dict) -> dict:
        if self.cache is None:  # outside a runner, the model groups for itself
            return results
        entry = self.cache.load(results["img_path"])
        return results | dict(ori_proposals=entry["boxes"].numpy(), proposals_scores=entry["scores"].numpy())
