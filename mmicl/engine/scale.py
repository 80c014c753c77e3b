"""The size at which the backbone sees a set's photos: the smallest at which its objects show."""

import io
import math
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmengine import Config

from mmicl.compute import select_device
from mmicl.datasets import ResizeView
from mmicl.features import FeatureStore
from mmicl.features.photo_cache import content_keys
from mmicl.io.images import image_shape
from mmicl.io.tags import TaggedPhotos
from mmicl.ops.boxes import areas
from mmicl.registry import MODELS, TASK_UTILS
from mmicl.seeds import TaggedFeatures
from mmicl.seeds.stage import code_digest
from mmicl.tensor_cache import TensorCache

from .recipe import MAX_SIZE, USUAL_SIZE, adapted_config, pipeline_step

SMALL_PHOTO_SIZE, MAX_ENLARGEMENT = (
    336,
    1.5,
)  # small photos are not enlarged beyond both, unless their objects are small
MIN_STEP = 1.5  # a size that is not so many times the last shows little more
MAX_PATCHES = 8_000_000  # of all photos: 8 GB of cache, and about twice VOC07
MIN_SIDE = 2.5  # patches, of an object that shows well
GOOD_AUC, AUC_MARGIN = 0.9, 0.08
TRIAL_PHOTOS = 16  # with the class, and without
TRIED_CLASSES = 3


class Trial(NamedTuple):
    """What the seeds of some classes are like at one size: the medians."""

    side: float  # in patches
    auc: float  # 1 where there are no negatives to tell


def candidate_sizes(shapes: Sequence[tuple[int, int]], stride: int) -> list[int]:
    """Doubling long sides, from the usual one up to the photos' own, as far as ``MAX_PATCHES`` allows."""
    own = float(np.median([max(shape) for shape in shapes]))
    affordable = stride * math.sqrt(MAX_PATCHES / sum(min(shape) / max(shape) for shape in shapes))
    sizes = [min(USUAL_SIZE, max(SMALL_PHOTO_SIZE, stride * round(MAX_ENLARGEMENT * own / stride)))]
    top = min(max(own, USUAL_SIZE), affordable, MAX_SIZE)
    while top >= MIN_STEP * sizes[-1]:
        sizes.append(int(top if top < 2 * MIN_STEP * sizes[-1] else 2 * sizes[-1]))
    return sizes


def best_size(trials: dict[int, Trial]) -> int:
    """Of the sizes that tell the tags about as well as any, the first whose objects are large enough, or the last.

    If none tells them, more pixels are no help.
    """
    top = max(trial.auc for trial in trials.values())
    if top < GOOD_AUC - AUC_MARGIN:
        return min(trials)
    good = [size for size, trial in trials.items() if trial.auc >= top - AUC_MARGIN]
    return next((size for size in good if trials[size].side >= MIN_SIDE), good[-1])


def _trial_photos(tagged: TaggedPhotos) -> tuple[list[Path], list[int]]:
    """A few photos with and without each of the most common classes, and those classes."""
    labels = np.argsort(-np.array(tagged.counts()), kind="stable")[:TRIED_CLASSES].tolist()
    photos, chosen = list(tagged.labels), list[Path]()
    photos = [photos[index] for index in np.random.default_rng(0).permutation(len(photos))]
    for label in labels:
        for wanted in (True, False):
            fitting = [photo for photo in (*chosen, *photos) if (label in tagged.labels[photo]) == wanted]
            chosen = list(dict.fromkeys([*chosen, *list(dict.fromkeys(fitting))[:TRIAL_PHOTOS]]))
    return chosen, labels


@torch.no_grad()
def _try_size(cfg: Config, tagged: TaggedPhotos, photos: Sequence[Path], labels: Sequence[int]) -> Trial:
    step, source = pipeline_step(cfg, "LoadFeatures"), pipeline_step(cfg, "LoadSeeds").sources[-1]
    paths, keys = list(map(str, photos)), content_keys(map(str, photos))
    present, unknown = (
        torch.tensor([[label in marks.get(photo, ()) for label in labels] for photo in photos])
        for marks in (tagged.labels, tagged.unknown)
    )
    kept = TensorCache("seeds", dict(model=cfg.model.backbone, step=step, source=source, code=code_digest(source)))
    key = TensorCache.key([list(keys.values()), present.tolist(), unknown.tolist()])
    if not (entry := kept.get(key)):
        resize = ResizeView(scales=step.scales, divisor=step.divisor)
        store = FeatureStore(MODELS.build(cfg.model).to(select_device()), keys, resize, resize.scales[0])
        study, cue = TaggedFeatures(store, paths, present, ~(present | unknown)), TASK_UTILS.build(source)
        torch.manual_seed(0)
        cue.learn(study)
        sides = []
        for index in present.any(1).nonzero()[:TRIAL_PHOTOS, 0].tolist():
            features = study.features(index, aids=True)
            boxes = features.view.to_view(cue(features, present[index].nonzero()[:, 0]).boxes)
            sides.append(areas(boxes).sqrt().nanmedian() / features.stride("tokens"))
        aucs = torch.tensor([1 if each.auc is None else each.auc for each in cue.found.values()])
        kept.put(key, entry := dict(trial=torch.stack([torch.stack(sides).nanmedian().nan_to_num(), aucs.median()])))
    return Trial(*entry["trial"].tolist())


def choose_size(tagged: TaggedPhotos, backbone: dict | None) -> int:
    """From the drawn boxes if there are any, and otherwise by finding the seeds of a few photos at growing sizes."""

    def config(size: int) -> Config:
        return adapted_config(tagged, size=size, backbone=backbone, seed=0)

    stride = pipeline_step(config(USUAL_SIZE), "LoadFeatures").divisor
    sizes = candidate_sizes(list(map(image_shape, tagged.labels)), stride)
    drawn = [math.sqrt(box.area) / max(image_shape(photo)) for photo in tagged.complete for box in tagged.boxes[photo]]
    if drawn:
        return best_size({size: Trial(float(np.median(drawn)) * size / stride, 1) for size in sizes})
    trials: dict[int, Trial] = {}
    for size in sizes if len(sizes) > 1 else ():
        with redirect_stdout(io.StringIO()):  # there is no log file yet
            trials[size] = trial = _try_size(config(size), tagged, *_trial_photos(tagged))
        if trial.side >= MIN_SIDE and trial.auc >= GOOD_AUC:
            break
        print(f"At {size} pixels the objects are small, or the tags hard to tell.", flush=True)
    return best_size(trials) if trials else sizes[0]
