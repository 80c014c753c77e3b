"""One pass of a trained model over its training photos, for ``boxes.json`` and the report."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from mmengine.runner import Runner

from mmicl import SCORE_THR
from mmicl.compute import parallel_map, progress
from mmicl.engine.stages import leaves
from mmicl.features import LoadFeatures
from mmicl.io.results import PhotoBoxes
from mmicl.models.postprocess import confident

KEPT = 8  # examples in each ranking
DISPUTE_SCORE = 0.8  # from this score on, a class that is not among a photo's tags is worth a look


class Ranking:
    """The ``KEPT`` examples with the highest keys. An example is a photo with one box."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, PhotoBoxes]] = []
        self.offered = 0

    def offer(self, key: float, example: PhotoBoxes) -> None:
        self.offered += 1
        (heapq.heappush if len(self._heap) < KEPT else heapq.heappushpop)(self._heap, (key, -self.offered, example))

    def best(self, limit: int) -> list[PhotoBoxes]:
        return [example for *_, example in heapq.nlargest(limit, self._heap)]


@dataclass
class Survey:
    """``photos`` has the boxes of each photo's own tags.

    ``rankings`` is keyed by a class's label and one of ``"sure"``, ``"unsure"``, ``"unseen"`` (tagged, but not
    found) and ``"untagged"`` (found, but not tagged).
    """

    photos: list[PhotoBoxes] = field(default_factory=list)
    rankings: dict[tuple[int, str], Ranking] = field(default_factory=lambda: defaultdict(Ranking))


def survey_photos(runner: Runner, names: Sequence[str]) -> Survey:
    """Look at the training photos of a run of ``fit``, which have these names."""
    model, dataset, survey = runner.model.eval(), next(leaves(runner.train_dataloader.dataset)), Survey()
    store = next(step for step in dataset.pipeline.transforms if isinstance(step, LoadFeatures)).stores[0]

    @torch.no_grad()
    def look(index: int) -> tuple[PhotoBoxes, list[int], np.ndarray, np.ndarray]:
        """The boxes of a photo's tags, those tags, and each class's best box and score."""
        info = dataset.get_data_info(index)
        features = store.load(info["img_path"]).to(store.device)
        predictions, _ = model.predict_features(features)
        own = confident(model.postprocess(predictions, info["tags"]), SCORE_THR, one_of_each=True)
        photo = PhotoBoxes.of(Path(info["img_path"]), names[index], features.view.photo_shape, own)
        scores, rows = predictions.scores.max(0)
        boxes = predictions.boxes[rows, torch.arange(len(rows))]
        return photo, info["tags"], boxes.cpu().numpy(), scores.cpu().numpy()

    for photo, tags, boxes, scores in progress(parallel_map(look, range(len(names))), "Finding boxes", len(names)):
        survey.photos.append(photo)
        for label in sorted({*tags, *(scores >= DISPUTE_SCORE).nonzero()[0].tolist()}):
            score = float(scores[label])
            example = replace(photo, boxes=boxes[[label]], scores=scores[[label]], labels=np.array([label]))
            if label not in tags:
                survey.rankings[label, "untagged"].offer(score, example)
            elif score < SCORE_THR:
                survey.rankings[label, "unseen"].offer(-score, example)
            else:
                survey.rankings[label, "sure"].offer(score, example)
                survey.rankings[label, "unsure"].offer(-score, example)
    return survey
