"""``report.html``: one offline page by which someone with no boxes can judge a model."""

import base64
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import cv2
import jinja2

from mmicl.compute import parallel_map
from mmicl.files import write_atomically
from mmicl.io.images import read_photo, signed_jpeg
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import TaggedPhotos

from .survey import Sighting, Survey
from .verdict import Verdict

MIN_SIDE, MAX_SIDE = 200, 800  # of a picture; the fewer there are, the larger
DISPUTE_SHARE = 0.5  # of its threshold, below which a tag is worth a second look
MAX_DISPUTES = 200  # of each kind and class
MAX_PICTURES = 2000  # about 15 MB at MIN_SIDE
CURVES = {
    "Total": "loss",
    "Where objects may be": "loss_objectness",
    "Classes of boxes": "loss_cls1",
    "Positions of boxes": "loss_reg1",
}


def _curves(work_dir: Path) -> list[dict]:
    """The losses that mmengine logged, in all the sittings of a run, as polylines in a 100 x 100 box."""
    records = {}
    for file in sorted(work_dir.glob("*/vis_data/scalars.json")):
        for line in file.read_text().split("\n")[:-1]:  # a killed run may leave half a line at the end
            if "loss" in (record := json.loads(line)):
                records[record["step"]] = record
    curves = []
    for title, key in CURVES.items() if records else ():
        values = {step: records[step][key] for step in sorted(records)}
        top, steps = max(values.values()), max(values)
        points = " ".join(f"{100 * x / steps:.1f},{100 - 100 * y / (top or 1):.1f}" for x, y in values.items())
        curves.append(dict(title=title, points=points, top=top, last=values[steps], steps=steps))
    return curves


def _picture(sighting: Sighting, photo: PhotoBoxes, classes: Sequence[str], side: int) -> dict:
    """The photo with all its boxes. They are not drawn in, so that they stay thin when it is enlarged."""
    pixels, best = read_photo(photo.path, side).pixels, sighting.example
    size = [max(1, round(each * min(1, side / max(pixels.shape)))) for each in pixels.shape[1::-1]]
    jpeg = signed_jpeg(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), 75)
    rows = [*photo.rows(), *([] if sighting.tagged else best.rows())]
    boxes = [
        dict(corners=[round(each, 1) for each in box], score=score, name=classes[label], own=label == best.labels[0])
        for box, score, label in rows
    ]
    return dict(photo=photo, score=sighting.score, boxes=boxes, jpeg=base64.b64encode(jpeg).decode())


def write_report(
    path: Path, tagged: TaggedPhotos, survey: Survey, verdicts: Sequence[Verdict], metrics: dict, work_dir: Path
) -> None:
    per_row = max(1, min(6, MAX_PICTURES // (4 * len(tagged.classes))))
    side = min(max(int(MIN_SIDE * math.sqrt(MAX_PICTURES / (4 * per_row * len(tagged.classes)))), MIN_SIDE), MAX_SIDE)
    photos, classes = {photo.path: photo for photo in survey.photos}, []

    def picture(sighting: Sighting) -> dict:
        return _picture(sighting, photos[sighting.example.path], tagged.classes, side)

    for label, (name, count) in enumerate(zip(tagged.classes, tagged.counts())):
        ranked = survey.ranked(label)
        totals = {kind: len(ranked[kind]) for kind in ranked}
        ranked["unsure"] = ranked["unsure"][: max(totals["sure"] - per_row, 0)]  # not the same photos again
        rows = {kind: list(parallel_map(picture, ranked[kind][:per_row])) for kind in ranked}
        classes.append(dict(label=label, name=name, count=count, totals=totals, rows=rows, verdict=verdicts[label]))
    classes.sort(key=lambda each: not each["verdict"].doubtful)  # type: ignore[attr-defined]
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    counts = dict(photos=len(tagged.labels), boxed=sum(bool(tagged.boxes[photo]) for photo in tagged.complete))
    write_atomically(path, template.render(**counts, classes=classes, metrics=metrics, curves=_curves(work_dir)))


def write_report_json(
    path: Path, tagged: TaggedPhotos, survey: Survey, verdicts: Sequence[Verdict], **more: object
) -> None:
    disputed = [
        dict(photo=each.example.name, kind=kind, score=round(each.score, 4), box=each.example.boxes[0].tolist())
        | {"class": name}
        for label, name in enumerate(tagged.classes)
        for kind in ("unseen", "untagged")
        for each in survey.ranked(label)[kind][:MAX_DISPUTES]
        if each.score < DISPUTE_SHARE * survey.thresholds[label] or kind == "untagged"
    ]
    classes = dict(zip(tagged.classes, map(asdict, verdicts)))
    write_atomically(path, json.dumps(dict(classes=classes, disputed=disputed, **more), indent=1))
