"""Add the boxes that someone drew on a few photos to the tags of all."""

from dataclasses import replace
from pathlib import Path

from mmicl.errors import UserError
from mmicl.io.photos import PhotoFolder
from mmicl.io.text import class_numbers, fold

from .collect import TaggedPhotos, read_tags

MIN_UNTOUCHED = 5  # fewer tagged photos with no box are corrections, whatever their share


def _untouched(tagged: TaggedPhotos, drawn: TaggedPhotos) -> list[Path]:
    """Labelling tools export all photos, whether or not anyone got to them. That shows where most of those listed have
    tags and no box."""
    empty = [photo for photo in drawn.labels if not drawn.boxes[photo] and photo not in drawn.reviewed]
    empty = [photo for photo in empty if tagged.labels.get(photo)]
    return empty if len(empty) > max(MIN_UNTOUCHED, sum(map(bool, drawn.boxes.values()))) else []


def with_drawn(tagged: TaggedPhotos, folder: PhotoFolder, source: Path) -> TaggedPhotos:
    """The same, with the boxes in ``source`` and the tags that follow from them. They replace earlier ones."""
    drawn = read_tags(folder, source, with_boxes=True)
    if not drawn.labels and not drawn.problems:
        raise UserError(f"{source} lists no photo.")
    classes = sorted(({fold(name): name for name in (*drawn.classes, *tagged.classes)}).values(), key=fold)
    number, untouched = class_numbers(classes), _untouched(tagged, drawn)

    def renumbered(marks: dict[Path, list[int]], names: list[str]) -> dict[Path, list[int]]:
        return {photo: sorted(number[fold(names[label])] for label in each) for photo, each in marks.items()}

    labels, unknown = renumbered(tagged.labels, tagged.classes), renumbered(tagged.unknown, tagged.classes)
    boxes, complete, known = dict(tagged.boxes), dict(tagged.complete), {number[fold(name)] for name in drawn.classes}
    for photo, own in renumbered(drawn.without(set(untouched), keep_classes=True).labels, drawn.classes).items():
        review, before = drawn.reviewed.get(photo), labels.get(photo, [])
        boxes[photo] = [box for box in drawn.boxes[photo] if not box.ignored and box.area > 0]
        complete[photo] = len(boxes[photo]) == len(drawn.boxes[photo]) and not (review and review.partly_done)
        if not review and not known.issuperset(before):  # the file is about other classes
            complete[photo], own = False, sorted({*own, *(set(before) - known)})
        elif review and review.partly_done and not review.tags_stated:
            own = sorted({*own, *before})
        labels[photo] = own
        unknown[photo] = [] if complete[photo] else [label for label in unknown.get(photo, ()) if label not in own]
    listed = set(map(folder.name, labels))
    skipped = {
        why: [name for name in names if not why.startswith("not in ") or name not in listed]
        for why, names in tagged.skipped.items()
    }
    skipped[f"as boxed, for they have tags but no box in {source.name}"] = list(map(folder.name, untouched))
    merged = replace(
        tagged,
        classes=classes,
        labels=dict(sorted(labels.items())),
        boxes=boxes,
        complete=complete,
        unknown=unknown,
        skipped=skipped,
        problems=[*tagged.problems, *drawn.problems],
    )
    return merged.without(())  # a corrected tag may have been the last of its class
