"""Scores of detections against known boxes or known tags, ready for JSON. Every share is from 0 to 1."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from mmdet.evaluation import average_precision, bbox_overlaps

from .breakdown import KINDS, MATCH_IOU, sort_errors

TIGHT_IOU = 0.75
THRESHOLDS = tuple(step / 10 for step in range(1, 10))
RIGHT, WRONG, IGNORED = 1, 0, -1


class Found(Protocol):
    """One photo's detections, best first."""

    @property
    def boxes(self) -> np.ndarray: ...
    @property
    def scores(self) -> np.ndarray: ...
    @property
    def labels(self) -> np.ndarray: ...


class Truth(NamedTuple):
    """One photo's objects, as x1 y1 x2 y2. Finding an ``ignored`` one is no gain, and missing it no loss."""

    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray


def _outcomes(found: Found, truth: Truth, min_iou: float) -> np.ndarray:
    """PASCAL VOC's rule: each box goes to the object of its class that it overlaps most, and only the first counts."""
    outcomes = np.full(len(found.labels), WRONG)
    if len(truth.labels) and len(outcomes):
        iou = bbox_overlaps(found.boxes, truth.boxes) * (found.labels[:, None] == truth.labels)
        near = np.flatnonzero(iou.max(1) >= min_iou)
        objects = iou[near].argmax(1)
        outcomes[near[np.unique(objects, return_index=True)[1]]] = RIGHT
        outcomes[near[truth.ignored[objects]]] = IGNORED
    return outcomes


class _Ranking:
    """One class's answers over all photos, best first, and the number of right ones that there were to give."""

    def __init__(self, scores: np.ndarray, outcomes: np.ndarray, wanted: int) -> None:
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != IGNORED]
        self.scores, self.wanted = scores[order], wanted
        self.right, self.given = outcomes[order].cumsum(), np.arange(1, len(order) + 1)

    def area(self, mode: str = "area") -> float | None:
        if not self.wanted:
            return None
        return float(average_precision(self.right / self.wanted, self.right / self.given, mode))

    def best_threshold(self) -> float | None:
        """Halfway between the last score that the highest F1 keeps and the next. None if no answer is right."""
        if not self.right.any():
            return None
        following = np.append(self.scores[1:], 0)
        f1 = self.right / (self.given + self.wanted) * (following < self.scores)  # no threshold parts equal scores
        return float(self.scores[f1.argmax()] + following[f1.argmax()]) / 2

    def at(self, threshold: float) -> dict:
        given = int((self.scores >= threshold).sum())
        right = int(self.right[given - 1]) if given else 0
        precision, recall = (right / total if total else None for total in (given, self.wanted))
        return dict(threshold=float(threshold), found=given, right=right, precision=precision, recall=recall)


def _means(classes: dict[str, dict], *keys: str) -> dict[str, float]:
    known = {key: [each[key] for each in classes.values() if each[key] is not None] for key in keys}
    return {key: float(np.mean(values or 0)) for key, values in known.items()}


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *arrays])


def _errors(found: Sequence[Found], truth: Sequence[Truth], thresholds: Sequence[float]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for each, objects in zip(found, truth):
        kept = each.scores >= np.asarray(thresholds)[each.labels]
        counts += sort_errors(*map(torch.from_numpy, (each.boxes[kept], each.labels[kept], *objects)))
    return {kind: counts[kind] for kind in (*KINDS, "missed")}


def score_boxes(
    found: Sequence[Found], truth: Sequence[Truth], classes: Sequence[str], thresholds: Sequence[float]
) -> dict:
    """Score some photos' detections. docs/review.md explains each key.

    A class without objects has None for its APs, and is left out of the means. ``thresholds`` has one for each class.
    """
    truth = [
        Truth(np.array(boxes, np.float32).reshape(-1, 4), np.array(labels, int), np.array(ignored, bool))
        for boxes, labels, ignored in truth
    ]
    scores, labels = _joined([each.scores for each in found]), _joined([each.labels for each in found])
    photos = _joined([np.full(len(each.labels), i) for i, each in enumerate(found)])
    loose, tight = (_joined([_outcomes(*pair, iou) for pair in zip(found, truth)]) for iou in (MATCH_IOU, TIGHT_IOU))
    true_labels = _joined([each.labels[~each.ignored] for each in truth])
    true_photos = _joined([np.full((~each.ignored).sum(), i) for i, each in enumerate(truth)])

    def score_class(label: int) -> dict:
        own, counts = np.flatnonzero(labels == label), np.bincount(true_photos[true_labels == label], None, len(truth))
        ranking, strict = (_Ranking(scores[own], each[own], int(counts.sum())) for each in (loose, tight))

        def at(threshold: float) -> dict:
            kept = own[(scores[own] >= threshold) & (loose[own] != IGNORED)]
            off = np.abs(np.bincount(photos[kept], None, len(truth)) - counts)
            return ranking.at(threshold) | dict(count_error=float(off.sum() / max(len(truth), 1)))

        areas = dict(AP50=ranking.area(), AP50_11=ranking.area("11points"), AP75=strict.area())
        choices = dict(best_threshold=ranking.best_threshold(), by_threshold=list(map(at, THRESHOLDS)))
        return dict(objects=ranking.wanted) | areas | at(thresholds[label]) | choices

    by_class = {name: score_class(label) for label, name in enumerate(classes)}
    means = _means(by_class, "AP50", "AP50_11", "AP75")
    return dict(photos=len(truth), **means, classes=by_class, errors=_errors(found, truth, thresholds))


def score_tags(
    found: Sequence[Found],
    tags: Sequence[Collection[int]],
    unknown: Sequence[Collection[int]],
    classes: Sequence[str],
    thresholds: Sequence[float],
) -> dict:
    """Score the tags that detections imply: a class's score in a photo is that of its best box there, or 0.

    A photo does not count for the classes that are ``unknown`` on it.
    """
    scores = np.zeros((len(found), len(classes)), np.float32)
    outcomes = np.full(scores.shape, WRONG, np.int8)
    for i, each in enumerate(found):
        np.maximum.at(scores[i], each.labels, each.scores)
        outcomes[i, list(unknown[i])] = IGNORED
        outcomes[i, list(tags[i])] = RIGHT

    def score_class(label: int) -> dict:
        boxed, wanted = scores[:, label] > 0, int((outcomes[:, label] == RIGHT).sum())
        ranking = _Ranking(scores[boxed, label], outcomes[boxed, label], wanted)
        choices = dict(best_threshold=ranking.best_threshold(), by_threshold=list(map(ranking.at, THRESHOLDS)))
        return dict(tagged=wanted, tag_AP=ranking.area()) | ranking.at(thresholds[label]) | choices

    by_class = {name: score_class(label) for label, name in enumerate(classes)}
    return dict(photos=len(found), **_means(by_class, "tag_AP"), classes=by_class)
