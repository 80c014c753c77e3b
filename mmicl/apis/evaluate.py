"""``mmicl eval``: score a trained model on photos whose boxes or tags are known."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmicl.compute import parallel_map, progress
from mmicl.errors import UserError
from mmicl.evaluation.scores import Truth, score_boxes, score_tags
from mmicl.io.images import refuse_images, unreadable
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.io.tags.entries import Box
from mmicl.io.text import class_numbers, fold

from .detector import Detector


def _truth(boxes: Sequence[Box], number: dict[str, int]) -> Truth:
    known = [box for box in boxes if fold(box.tag) in number]
    labels, ignored = [number[fold(box.tag)] for box in known], [box.ignored for box in known]
    return Truth(np.array([box.corners for box in known]), np.array(labels), np.array(ignored))


def evaluate(
    model: str | Path | Detector,
    photos: str | Path,
    *,
    boxes: str | Path | None = None,
    tags: str | Path | None = None,
) -> dict:
    """Score a model against true ``boxes`` or true ``tags``. The result is what ``mmicl eval --out`` writes.

    Only the photos that the file lists, and the classes that both it and the model have, are scored.
    """
    if not (source := boxes or tags) or (boxes and tags):
        raise UserError("Say what is true with either --boxes or --tags.")
    folder = PhotoFolder(Path(photos))
    known = read_tags(folder, Path(source), with_boxes=bool(boxes))
    refuse_images([*known.problems, *unreadable(known.labels).values()])
    detector = model if isinstance(model, Detector) else Detector(model)
    own, theirs = class_numbers(detector.classes), class_numbers(known.classes)
    shared = [label for key, label in own.items() if key in theirs]
    if not shared:
        raise UserError(f"{source} has none of the model's classes, which are {', '.join(detector.classes)}.")
    classes, thresholds = [detector.classes[i] for i in shared], [detector.thresholds[i] for i in shared]
    number = class_numbers(classes)

    def detect(path: Path) -> PhotoBoxes:
        sample = detector(path)
        found = sample.pred_instances.numpy()
        kept = np.isin(found.labels, shared)
        rows = found.bboxes[kept], found.scores[kept], np.searchsorted(shared, found.labels[kept])
        height, width = sample.ori_shape
        return PhotoBoxes(path, folder.name(path), height, width, *rows)

    def renumbered(labels: dict[Path, list[int]]) -> list[list[int]]:
        new = {label: number[key] for key, label in theirs.items() if key in number}
        return [[new[label] for label in labels.get(photo, ()) if label in new] for photo in known.labels]

    found = list(progress(parallel_map(detect, known.labels), "Detecting", len(known.labels)))
    if boxes:
        scores = score_boxes(found, [_truth(known.boxes[photo], number) for photo in known.labels], classes, thresholds)
    else:
        scores = score_tags(found, renumbered(known.labels), renumbered(known.unknown), classes, thresholds)
    return scores | dict(
        photos_not_listed=len(folder.photos) - len(found),
        only_in_model=[name for name in detector.classes if fold(name) not in number],
        only_in_file=[name for name in known.classes if fold(name) not in number],
    )
