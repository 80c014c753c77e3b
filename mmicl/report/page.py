"""``report.html``: one offline page by which someone with no boxes can judge a model."""

import base64
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import jinja2

from mmicl.compute import parallel_map
from mmicl.files import write_atomically
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import TaggedPhotos

from .drawing import draw_boxes
from .survey import Survey
from .verdict import Verdict

THUMBNAIL_SIDE = 200
DISPUTE_SHARE = 0.5  # of its threshold, below which a tag is worth a second look
MAX_DISPUTES = 200  # of each kind and class
MAX_PICTURES = 2000  # about 15 MB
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


def _pictures(examples: Sequence[PhotoBoxes]) -> list[dict]:
    jpegs = parallel_map(lambda example: draw_boxes(example, None, max_side=THUMBNAIL_SIDE), examples)
    return [
        dict(name=example.name, score=example.scores[0], jpeg=base64.b64encode(jpeg).decode())
        for example, jpeg in zip(examples, jpegs)
    ]


def write_report(
    path: Path, tagged: TaggedPhotos, survey: Survey, verdicts: Sequence[Verdict], metrics: dict, work_dir: Path
) -> None:
    per_row = max(1, min(6, MAX_PICTURES // (4 * len(tagged.classes))))
    classes = []
    for label, (name, count) in enumerate(zip(tagged.classes, tagged.counts())):
        ranked = survey.ranked(label)
        rows = {kind: _pictures([each.example for each in ranked[kind][:per_row]]) for kind in ranked}
        totals = {kind: len(ranked[kind]) for kind in ranked}
        classes.append(dict(name=name, count=count, totals=totals, rows=rows, verdict=verdicts[label]))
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
