"""Write detections in the formats that other tools train on."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from mmengine.structures import InstanceData

from mmicl.files import atomic_path, write_atomically


@dataclass(frozen=True)
class PhotoBoxes:
    """The detections in one photo, or in one frame of a clip, best first."""

    path: Path
    name: str  # relative to the photos' folder
    height: int
    width: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    time: float | None = None  # a frame's, in seconds
    best: np.ndarray = field(default_factory=lambda: np.zeros(0))  # each class's highest score, kept or not

    @classmethod
    def of(cls, path: Path, name: str, shape: Sequence[int], found: InstanceData) -> "PhotoBoxes":
        found = found.cpu().numpy()
        return cls(path, name, shape[0], shape[1], found.bboxes, found.scores, found.labels)

    def rows(self) -> zip:
        """Box, score and label of each detection, as Python numbers."""
        return zip(self.boxes.tolist(), self.scores.tolist(), self.labels.tolist())


def json_list(items: Iterable[str]) -> Iterator[str]:
    """The pieces of a list of JSON values."""
    yield "["
    yield from (f"{',' * bool(number)}\n{item}" for number, item in enumerate(items))
    yield "]"


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(pieces)


def coco_text(photos: Iterable[PhotoBoxes], classes: Sequence[str], **info: object) -> Iterator[str]:
    """A COCO data set, in pieces. Ids count from 1."""
    images, ids = [], count(1)

    def annotations() -> Iterator[str]:
        for image_id, photo in enumerate(photos, 1):
            images.append(json.dumps(dict(id=image_id, file_name=photo.name, width=photo.width, height=photo.height)))
            for (x1, y1, x2, y2), score, label in photo.rows():
                bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
                yield json.dumps(
                    dict(id=next(ids), image_id=image_id, category_id=label + 1, bbox=bbox, segmentation=[])
                    | dict(area=round(bbox[2] * bbox[3], 2), iscrowd=0, score=float(f"{score:.5g}"))
                )

    categories = [dict(id=i, name=name, supercategory="") for i, name in enumerate(classes, 1)]
    head = dict(info=dict(description="Boxes predicted by mmicl", **info), licenses=[], categories=categories)
    yield json.dumps(head).removesuffix("}") + ', "annotations": '
    yield from json_list(annotations())
    yield ', "images": '
    yield from json_list(images)
    yield "}"


def write_coco(path: Path, photos: Iterable[PhotoBoxes], classes: Sequence[str], **info: object) -> None:
    with atomic_path(path) as scratch:
        write_pieces(scratch, coco_text(photos, classes, **info))


def _element(tag: str, content: object) -> ElementTree.Element:
    """XML from a value, or from a list of (tag, content)."""
    element = ElementTree.Element(tag)
    if isinstance(content, list):
        element.extend([_element(*child) for child in content])
    else:
        element.text = str(content)
    return element


def voc_text(photo: PhotoBoxes, classes: Sequence[str], thresholds: Sequence[float]) -> str:
    """A VOC annotation, whose pixels count from 1 and include the last."""
    fields: list = [
        ("filename", photo.name),
        ("size", [("width", photo.width), ("height", photo.height), ("depth", 3)]),
        ("segmented", 0),
    ]
    for (x1, y1, x2, y2), score, label in photo.rows():
        xmin, ymin = min(round(x1) + 1, photo.width), min(round(y1) + 1, photo.height)
        xmax, ymax = max(round(x2), xmin), max(round(y2), ymin)
        at_border = 1 in (xmin, ymin) or xmax == photo.width or ymax == photo.height
        item = dict(name=classes[label], pose="Unspecified", truncated=int(at_border), difficult=0)
        box = dict(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax)
        more = dict(score=f"{score:.5g}", threshold=thresholds[label], bndbox=list(box.items()))
        fields.append(("object", [*item.items(), *more.items()]))
    root = _element("annotation", fields)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def yolo_text(photo: PhotoBoxes) -> str:
    """A line for each box: label, centre and size, as shares of the photo's size."""
    w, h = photo.width, photo.height
    return "".join(
        f"{label} {(x1 + x2) / 2 / w:.6f} {(y1 + y2) / 2 / h:.6f} {(x2 - x1) / w:.6f} {(y2 - y1) / h:.6f}\n"
        for (x1, y1, x2, y2), _, label in photo.rows()
    )


def proposal_key(path: Path) -> str:
    """mmdet's ``proposal_file`` knows a photo by its folder's name and its own."""
    return f"{path.absolute().parent.name}/{path.name}"


def write_proposal_file(path: Path, photos: Sequence[PhotoBoxes]) -> None:
    content = {proposal_key(photo.path): dict(bboxes=photo.boxes, scores=photo.scores) for photo in photos}
    write_atomically(path, pickle.dumps(content))
