"""One pass of a trained model over its training photos, for ``boxes.json``, the thresholds and the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmengine.runner import Runner

from mmicl import SCORE_THR
from mmicl.compute import parallel_map, progress
from mmicl.engine.stages import leaves, seeds_step
from mmicl.evaluation.scores import Truth, score_boxes
from mmicl.io.results import PhotoBoxes
from mmicl.models.postprocess import confident
from mmicl.ops.boxes import areas, pairwise_iou

DISPUTE_SCORE = 0.8  # from this score on, a class that is not among a photo's tags is worth a look
MIN_THRESHOLD = 0.1


class Sighting(NamedTuple):
    """A class's best box in one photo."""

    example: PhotoBoxes
    tagged: bool
    side: float  # in patches
    agreement: float  # its IoU with the nearest seed of its class

    @property
    def score(self) -> float:
        return float(self.example.scores[0])

    @property
    def fill(self) -> float:
        """Its share of the photo."""
        left, top, right, bottom = self.example.boxes[0].tolist()
        return (right - left) * (bottom - top) / (self.example.width * self.example.height)


@dataclass
class Survey:
    """``photos`` has the boxes of each photo's own tags. ``sightings`` has, for each class, those in all photos with
    its tag, and those from ``DISPUTE_SCORE`` on in the others."""

    photos: list[PhotoBoxes]
    sightings: dict[int, list[Sighting]]
    thresholds: list[float]

    def ranked(self, label: int) -> dict[str, list[Sighting]]:
        """The found from either end, and the disputed, worst first: tagged but not found, and found but not tagged."""
        best = sorted(self.sightings[label], key=lambda each: -each.score)
        sure = [each for each in best if each.tagged and each.score >= self.thresholds[label]]
        unseen = [each for each in best[::-1] if each.tagged and each.score < self.thresholds[label]]
        return dict(sure=sure, unsure=sure[::-1], unseen=unseen, untagged=[each for each in best if not each.tagged])


def _thresholds(
    sightings: dict[int, list[Sighting]], boxed: Sequence[tuple[PhotoBoxes, Truth]], count: int
) -> list[float]:
    """The score with the best F1 on the boxed photos, or else ``SCORE_THR``. The model knows those photos by heart, and
    some classes' scores run low, so it is never so high that a class is lost in most of the photos with its tag."""
    names = list(map(str, range(count)))
    scores = score_boxes([each[0] for each in boxed], [each[1] for each in boxed], names, [SCORE_THR] * count)
    thresholds = []
    for label, name in enumerate(names):
        usual = np.quantile([each.score for each in sightings[label] if each.tagged], 0.4)
        wanted = scores["classes"][name]["best_threshold"] or SCORE_THR
        thresholds.append(round(max(min(wanted, float(usual)), MIN_THRESHOLD), 3))
    return thresholds


def survey_photos(runner: Runner, names: Sequence[str]) -> Survey:
    """Look at the training photos of a run of ``fit``, which have these names."""
    model, dataset = runner.model.eval(), next(leaves(runner.train_dataloader.dataset))
    step = seeds_step(dataset)

    @torch.no_grad()
    def look(index: int) -> tuple[PhotoBoxes, list[Sighting], tuple[PhotoBoxes, Truth] | None]:
        info, features = dataset.get_data_info(index), step.photos.features(index)
        path, tags, (predictions, _) = info["img_path"], info["tags"], model.predict_features(features)
        own = confident(model.postprocess(predictions, tags), MIN_THRESHOLD, one_of_each=True).cpu()
        photo, seeds = PhotoBoxes.of(Path(path), names[index], features.view.photo_shape, own), step.load(path)

        scores, rows = predictions.scores.cpu().max(0)
        sightings = []
        for label in sorted({*tags, *(scores >= DISPUTE_SCORE).nonzero()[:, 0].tolist()} - {*info.get("unknown", ())}):
            box = predictions.boxes[rows[label], label].cpu()[None]
            example = replace(photo, boxes=box.numpy(), scores=scores[[label]].numpy(), labels=np.array([label]))
            side = areas(features.view.to_view(box)).clamp(min=0).sqrt() / features.stride("tokens")
            agreement = max(pairwise_iou(box, seeds.boxes[seeds.labels == label])[0].tolist(), default=0)
            sightings.append(Sighting(example, label in tags, float(side), agreement))
        if "drawn" not in info or info.get("partly_drawn"):
            return photo, sightings, None
        found = PhotoBoxes.of(photo.path, photo.name, features.view.photo_shape, model.postprocess(predictions))
        return (
            photo,
            sightings,
            (found, Truth(seeds.boxes.numpy(), seeds.labels.numpy(), np.zeros(len(seeds.labels), bool))),
        )

    photos, sightings, boxed = [], defaultdict(list), []
    for photo, seen, truth in progress(parallel_map(look, range(len(names))), "Finding boxes", len(names)):
        photos.append(photo)
        boxed += [truth] if truth else []
        for each in seen:
            sightings[int(each.example.labels[0])].append(each)
    thresholds = _thresholds(sightings, boxed, model.num_classes)
    return Survey([_above(photo, thresholds) for photo in photos], sightings, thresholds)


def _above(photo: PhotoBoxes, thresholds: Sequence[float]) -> PhotoBoxes:
    """The boxes that reach their class's threshold, and each class's best whatever its score."""
    keep = photo.scores >= np.array(thresholds)[photo.labels]
    keep[np.unique(photo.labels, return_index=True)[1]] = True
    return replace(photo, boxes=photo.boxes[keep], scores=photo.scores[keep], labels=photo.labels[keep])
