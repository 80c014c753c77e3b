"""``report.html``: one offline page by which someone with no boxes can judge a model."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from mmicl import SCORE_THR
from mmicl.compute import parallel_map
from mmicl.files import write_atomically
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import TaggedPhotos

from .drawing import draw_boxes
from .survey import Survey

THUMBNAIL_SIDE = 200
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


def write_report(path: Path, tagged: TaggedPhotos, survey: Survey, metrics: dict[str, float], work_dir: Path) -> None:
    per_row = max(1, min(6, MAX_PICTURES // (4 * len(tagged.classes))))
    classes = []
    for label, (name, count) in enumerate(zip(tagged.classes, tagged.counts())):
        rankings = {kind: survey.rankings[label, kind] for kind in ("sure", "unsure", "unseen", "untagged")}
        classes.append(
            dict(
                name=name,
                count=count,
                totals={kind: ranking.offered for kind, ranking in rankings.items()},
                rows={kind: _pictures(ranking.best(per_row)) for kind, ranking in rankings.items()},
            )
        )
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(
        photos=len(tagged.labels), classes=classes, metrics=metrics, curves=_curves(work_dir), score_thr=SCORE_THR
    )
    write_atomically(path, page)
