"""One pass of a trained model over its training photos, for ``boxes.json`` and the report."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from mmengine.runner import Runner
from tqdm import tqdm

from mmicl import SCORE_THR
from mmicl.engine.feature_cache import use_feature_cache
from mmicl.registry import DATASETS

from .detector import confident
from .export import PhotoBoxes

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
class Review:
    """``photos`` has the boxes of each photo's own tags.

    ``rankings`` is keyed by a class's label and one of ``"sure"``, ``"unsure"``, ``"unseen"`` (tagged, but not
    found), ``"untagged"`` (found, but not tagged), or a memory slot's number.
    """

    photos: list[PhotoBoxes] = field(default_factory=list)
    rankings: dict[tuple[int, str | int], Ranking] = field(default_factory=lambda: defaultdict(Ranking))


@torch.no_grad()
def review_photos(runner: Runner, names: Sequence[str]) -> Review:
    """Review the photos of a run of ``fit``, which have these names."""
    cfg, model, review = runner.cfg, runner.model.eval(), Review()
    dataset = DATASETS.build(dict(cfg.test_dataloader.dataset, ann_file=cfg.train_dataloader.dataset.dataset.ann_file))
    use_feature_cache(model, dataset, cfg.model)
    memory = model.roi_head.refinement.memory
    for index, name in enumerate(tqdm(names, "Finding boxes", unit="photo")):
        packed = dataset[index]
        image, sample = packed["inputs"].to(model.data_preprocessor.device), packed["data_samples"]
        tags, predictions = sample.tags.tolist(), model.predict_proposals(image, sample)
        own = confident(model.postprocess(predictions, tags), SCORE_THR, one_of_each=True)
        photo = PhotoBoxes.of(Path(sample.img_path), name, sample.ori_shape, own)
        review.photos.append(photo)

        scores, rows = predictions.scores.max(0)
        boxes = predictions.boxes[rows, torch.arange(len(rows))]
        likeness = memory.slot_similarity(model.embed_boxes(image, sample, boxes[tags])).cpu()
        boxes, scores = boxes.cpu().numpy(), scores.cpu().numpy()
        for label in sorted({*tags, *(scores >= DISPUTE_SCORE).nonzero()[0].tolist()}):
            score = float(scores[label])
            example = replace(photo, boxes=boxes[[label]], scores=scores[[label]], labels=np.array([label]))
            if label not in tags:
                review.rankings[label, "untagged"].offer(score, example)
            elif score < SCORE_THR:
                review.rankings[label, "unseen"].offer(-score, example)
            else:
                review.rankings[label, "sure"].offer(score, example)
                review.rankings[label, "unsure"].offer(-score, example)
                for slot, similarity in enumerate(likeness[tags.index(label), label, : memory.filled[label]].tolist()):
                    review.rankings[label, slot].offer(similarity, example)
    return review
