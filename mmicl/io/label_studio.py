"""Detections as Label Studio's pre-annotations."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote
from xml.etree import ElementTree

from .results import PhotoBoxes, json_list


def labeling_config(classes: Sequence[str]) -> str:
    """The project's interface, whose names the tasks refer to."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    labels.extend([ElementTree.Element("Label", value=name) for name in classes])
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _task(photo: PhotoBoxes, classes: Sequence[str], folder: str, meta: dict) -> str:
    regions = []
    for number, ((x1, y1, x2, y2), score, label) in enumerate(photo.rows()):
        x, y, right, bottom = (100 * at / side for at, side in zip((x1, y1, x2, y2), (photo.width, photo.height) * 2))
        value = dict(x=x, y=y, width=right - x, height=bottom - y, rotation=0, rectanglelabels=[classes[label]])
        regions.append(
            dict(id=f"box{number}", type="rectanglelabels", from_name="label", to_name="image", value=value)
            | dict(original_width=photo.width, original_height=photo.height, image_rotation=0, score=round(score, 4))
        )
    prediction = dict(model_version="mmicl", score=round(float(photo.scores.max(initial=0)), 4), result=regions)
    address = f"/data/local-files/?d={quote(os.fsencode(f'{folder}/{photo.name}'))}"
    return json.dumps(dict(data=dict(image=address), meta=meta, predictions=[prediction]))


def tasks_text(photos: Iterable[PhotoBoxes], classes: Sequence[str], folder: str, **meta: object) -> Iterator[str]:
    """A task for each photo. ``folder`` holds them all, and is named from Label Studio's document root."""
    return json_list(_task(photo, classes, folder, meta) for photo in photos)
