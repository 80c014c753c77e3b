"""Run a frozen backbone once for each image, and train and test on what it gave."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import LoadAnnotations, RandomFlip
from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import Dataset

from mmicl.cache import weights_digest
from mmicl.compute import arithmetic
from mmicl.datasets import LoadImageFromFile, PackTaggedInputs, ResizeView
from mmicl.datasets.image_cache import ImageCache
from mmicl.datasets.images import Photo
from mmicl.datasets.proposals import ProposalSource
from mmicl.models import BriVL
from mmicl.models.backbone_owner import BackboneOwner
from mmicl.models.structures import FeatureMaps
from mmicl.registry import HOOKS

from .caption_cache import use_caption_cache
from .hooks import bare_model

# Transforms that never look at the pixels, or whose effect can be had on the feature maps.
CACHEABLE = (LoadImageFromFile, ResizeView, ProposalSource, RandomFlip, LoadAnnotations, PackTaggedInputs)
PROBE_SIDE = 224  # strides of 14 and of 32 both divide it
# What of a model's config decides its cache entries.
CACHED_PARTS = ("data_preprocessor", "backbone", "grouping", "half_precision")


class LoadCachedFeatures(BaseTransform):
    """Stands in for loading and resizing an image: gives the feature maps, and any proposals, of one view."""

    def __init__(self, cache: ImageCache, resize: ResizeView, *, levels: int, stride: int, proposals: bool) -> None:
        self.cache, self.resize, self.stride = cache, resize, stride
        self.maps = [f"map{level}" for level in range(levels)]
        self.names = [*self.maps, "ori_shape", *(["boxes", "scores"] if proposals else [])]

    def transform(self, results: dict) -> dict:
        scale = self.resize.pick_scale()
        tensors = self.cache.load(results["img_path"])
        entry = {name: tensors[f"{scale}{name}"] for name in self.names}
        height, width = entry["ori_shape"].tolist()
        size = self.resize.size((height, width), scale)
        factor = (size[1] / width, size[0] / height)
        # A flip mirrors the maps about their own middle, and they cover a whole number of strides.
        covered = tuple(-(-side // self.stride) * self.stride for side in size)
        if "boxes" in entry:
            boxes = entry["boxes"].numpy() / np.tile(factor, 2)
            results.update(ori_proposals=boxes, proposals_scores=entry["scores"].numpy())
        return results | dict(
            features=FeatureMaps(tuple(entry[name].permute(0, 3, 1, 2) for name in self.maps)),
            img=np.broadcast_to(np.uint8(0), (*covered, 3)),  # takes no memory; RandomFlip needs its shape
            img_shape=covered,
            ori_shape=(height, width),
            scale_factor=factor,
            homography_matrix=np.diag([*factor, 1]),
        )


class _Encoder:
    """Makes the cache entries of one model: every scale of an image goes into one entry."""

    def __init__(self, model: BackboneOwner, resize: ResizeView) -> None:
        self.model, self.resize = model, resize

    def __call__(self, photo: Photo) -> dict[str, Tensor]:
        entry = {}
        for scale in self.resize.scales:
            features, proposals = self._encode(self.resize.view(photo, scale))
            view = {f"map{level}": values.permute(0, 2, 3, 1) for level, values in enumerate(features.maps)}
            view["ori_shape"] = torch.tensor(photo.shape)
            if proposals is not None:
                view.update(boxes=proposals.bboxes, scores=proposals.scores)
            entry.update({f"{scale}{name}": tensor for name, tensor in view.items()})
        return entry

    def _encode(self, view: Tensor) -> tuple:
        return self.model.encode(self.model.data_preprocessor.normalise(view))

    @cached_property
    def probe(self) -> FeatureMaps:
        """The maps of a blank view."""
        return self._encode(torch.zeros(3, PROBE_SIDE, PROBE_SIDE, dtype=torch.uint8))[0]

    def entry_size(self, shape: tuple[int, int]) -> int:
        pixels = sum(np.prod(self.resize.size(shape, scale)) for scale in self.resize.scales)
        boxes = self.model.grouping.max_proposals * len(self.resize.scales) if self.model.grouping else 0
        return int(pixels * sum(values.nbytes for values in self.probe.maps) / PROBE_SIDE**2 + boxes * 5 * 4)


def leaves(dataset: Dataset) -> Iterator[BaseDataset]:
    """The data sets inside any ``RepeatDataset`` or ``ConcatDataset``."""
    inner = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    if inner[0] is None:
        yield dataset
    else:
        for each in inner:
            yield from leaves(each)


def _cacheable_resize(transforms: Sequence[BaseTransform]) -> ResizeView | None:
    resizes = [step for step in transforms if isinstance(step, ResizeView)]
    return resizes[0] if len(resizes) == 1 and all(isinstance(step, CACHEABLE) for step in transforms) else None


@HOOKS.register_module()
class FeatureCacheHook(Hook):
    """Before a data set's first use: prepares its proposals and, if the backbone is frozen, caches its features.
    Likewise for a text encoder.

    The pipeline then reads features instead of images. One that changes the pixels in other ways than ``ResizeView``
    and ``RandomFlip`` is left alone.
    """

    priority = "BELOW_NORMAL"

    def __init__(self) -> None:
        self._prepared: list[Dataset] = []

    def before_train(self, runner: Runner) -> None:
        self._prepare(runner, runner.train_dataloader.dataset)

    def before_val(self, runner: Runner) -> None:
        self._prepare(runner, runner.val_dataloader.dataset)

    def before_test(self, runner: Runner) -> None:
        self._prepare(runner, runner.test_dataloader.dataset)

    def _prepare(self, runner: Runner, dataset: Dataset) -> None:
        model = bare_model(runner)
        for leaf in leaves(dataset):
            if leaf in self._prepared:
                continue
            self._prepared.append(leaf)
            infos = [leaf.get_data_info(index) for index in range(len(leaf))]
            for step in leaf.pipeline.transforms:
                if isinstance(step, ProposalSource):
                    step.prepare(infos)
            if model.backbone_is_frozen and not use_feature_cache(model, leaf, runner.cfg.model):
                runner.logger.info("The backbone is frozen, but this pipeline's images cannot be cached")
            if isinstance(model, BriVL) and model.text_encoder.frozen:
                use_caption_cache(model.text_encoder, leaf, runner.cfg.model.text_encoder)


def use_feature_cache(model: BackboneOwner, dataset: BaseDataset, model_cfg: dict) -> bool:
    """Fill the cache for a data set and make its pipeline read from it. False if the pipeline does not allow that."""
    transforms = dataset.pipeline.transforms
    resize = _cacheable_resize(transforms)
    if resize is None:
        return False
    model_cfg = model_cfg.get("module", model_cfg)  # under --tta
    recipe = {part: model_cfg.get(part) for part in CACHED_PARTS} | dict(
        weights=weights_digest(model.backbone),
        resize=vars(resize),
        arithmetic=arithmetic(model.data_preprocessor.device.type),
    )
    cache, encoder = ImageCache("features", recipe), _Encoder(model, resize)
    paths = [dataset.get_data_info(index)["img_path"] for index in range(len(dataset))]
    cache.fill(paths, encoder, encoder.entry_size, resize.min_side)
    maps = encoder.probe.maps
    stride = PROBE_SIDE // min(values.shape[-1] for values in maps)
    loader = LoadCachedFeatures(cache, resize, levels=len(maps), stride=stride, proposals=model.grouping is not None)
    dataset.pipeline.transforms = [loader, *(step for step in transforms if not isinstance(step, CACHEABLE[:2]))]
    return True
