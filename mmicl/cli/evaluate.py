"""``mmicl eval``."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmicl.apis.evaluate import evaluate
from mmicl.evaluation.scores import THRESHOLDS
from mmicl.files import write_atomically
from mmicl.io.outputs import check_suffix, claim_outputs
from mmicl.zoo import find_model

# Each column's key in the scores, its heading, its format, and what it means.
COLUMNS = (
    ("objects", "objects", "d", ""),
    ("tagged", "tagged", "d", ""),
    ("AP50", "AP50", ".1%", "average precision: 100% if every object is found, and ahead of every wrong box"),
    ("AP75", "AP75", ".1%", "the same for tight boxes, which must share 75% of the area"),
    ("tag_AP", "tag AP", ".1%", "average precision: 100% if every tagged photo scores higher than every other"),
    ("threshold", "threshold", ".2f", "the score from which the model keeps a box; it sets the columns to its right"),
    ("precision", "precision", ".0%", "the share of the model's answers that are right"),
    ("recall", "recall", ".0%", "the share of what is there that the model finds"),
    ("count_error", "count error", ".2f", "by how many objects a photo's count is off, on average"),
    ("best_threshold", "best threshold", ".2f", "the one that would best balance precision and recall on these photos"),
)
RIGHT_BOX = "A box is right if it and a true box of its class share at least half of the area that the two cover."
RIGHT_TAG = "The model gives a photo a tag if it keeps a box of that class there. Where the box lies is not checked."
KIND_WORDS = {
    "duplicate": "a second box on an object that was found",
    "part of an object": "only a part of an object",
    "several objects merged": "several objects in one box",
    "too much context": "an object with too much around it",
    "wrong class": "an object of another class",
    "other": "the background, or far off an object",
}


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows)


def _cell(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _by_threshold(classes: Sequence[dict]) -> str:
    """All classes together, if they had one threshold."""
    wanted = sum(each["objects" if "objects" in each else "tagged"] for each in classes)
    rows = [["threshold", *(f"{each:.1f}" for each in THRESHOLDS)], ["precision"], ["recall"], ["count error"]]
    for column in zip(*(each["by_threshold"] for each in classes)):
        right, found = (sum(each[key] for each in column) for key in ("right", "found"))
        for row, total in zip(rows[1:], (found, wanted)):
            row.append(_cell(right / total if total else None, ".0%"))
        if "count_error" in column[0]:
            rows[3].append(f"{np.mean([each['count_error'] for each in column]):.2f}")
    return _table([row for row in rows if len(row) > 1])


def _errors(counts: dict[str, int]) -> str:
    wrong = sorted((kind for kind in KIND_WORDS if counts[kind]), key=lambda kind: -counts[kind])
    boxes, objects = counts["right"] + sum(counts[kind] for kind in wrong), counts["right"] + counts["missed"]
    lines = [f"At its thresholds the model draws {boxes} boxes, and misses {counts['missed']} of {objects} objects."]
    return "\n".join(lines + [f"{counts[kind]:>7}  {KIND_WORDS.get(kind, kind)}" for kind in ("right", *wrong)])


def _paragraphs(scores: dict) -> Iterator[str]:
    classes = list(scores["classes"].values())
    columns = [column for column in COLUMNS if column[0] in classes[0]]
    notes = {
        "Skipped, photos that the file does not list": scores["photos_not_listed"],
        "Not scored, as the model does not know them": ", ".join(scores["only_in_file"]),
        "Not scored, as the file has none": ", ".join(scores["only_in_model"]),
    }
    yield "\n".join([f"Photos: {scores['photos']}", *(f"{why}: {what}" for why, what in notes.items() if what)])
    rows = [
        [name, *(_cell(each[key], spec) if key in each else "" for key, _, spec, _ in columns)]
        for name, each in (*scores["classes"].items(), ("mean", scores))
    ]
    yield _table([["class", *(column[1] for column in columns)], *rows])
    meanings = [f"  {heading:<16}{meaning}" for _, heading, _, meaning in columns if meaning]
    yield "\n".join([RIGHT_BOX if "errors" in scores else RIGHT_TAG, *meanings])
    yield f"With one threshold for all classes:\n{_by_threshold(classes)}"
    if "errors" in scores:
        yield _errors(scores["errors"])


def evaluate_model(
    model: str, photos: Path, *, boxes: Path | None, tags: Path | None, out: Path | None, overwrite: bool
) -> None:
    """See ``mmicl eval --help``."""
    if out:
        check_suffix(out, ".json")
        claim_outputs([out], inputs=[find_model(model), boxes, tags], overwrite=overwrite)
    scores = evaluate(model, photos, boxes=boxes, tags=tags)
    print(*_paragraphs(scores), sep="\n\n")
    if out:
        write_atomically(out, json.dumps(scores, indent=1))
        print(f"\nWritten to {out}, with each class by threshold")
