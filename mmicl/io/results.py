"""Write detections in the formats that other tools train on."""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from mmengine.structures import InstanceData

from mmicl.files import write_atomically


@dataclass(frozen=True)
class PhotoBoxes:
    """One photo's detections, best first."""

    path: Path
    name: str  # relative to the photos' folder
    height: int
    width: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, path: Path, name: str, shape: Sequence[int], found: InstanceData) -> "PhotoBoxes":
        found = found.cpu().numpy()
        return cls(path, name, shape[0], shape[1], found.bboxes, found.scores, found.labels)

    def rows(self) -> zip:
        """Box, score and label of each detection, as Python numbers."""
        return zip(self.boxes.tolist(), self.scores.tolist(), self.labels.tolist())


def write_coco(path: Path, photos: Sequence[PhotoBoxes], classes: Sequence[str]) -> None:
    """A COCO data set. Ids count from 1."""
    annotations: list[dict] = []
    for image_id, photo in enumerate(photos, 1):
        for (x1, y1, x2, y2), score, label in photo.rows():
            bbox = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            annotations.append(
                dict(id=len(annotations) + 1, image_id=image_id, category_id=label + 1, bbox=bbox)
                | dict(area=round(bbox[2] * bbox[3], 2), iscrowd=0, score=float(f"{score:.5g}"))
            )
    content = dict(
        info=dict(description="Boxes predicted by mmicl"),
        images=[
            dict(id=i, file_name=each.name, width=each.width, height=each.height) for i, each in enumerate(photos, 1)
        ],
        categories=[dict(id=i, name=name) for i, name in enumerate(classes, 1)],
        annotations=annotations,
    )
    write_atomically(path, json.dumps(content))


def _element(tag: str, content: object) -> ElementTree.Element:
    """XML from a value, or from a list of (tag, content)."""
    element = ElementTree.Element(tag)
    if isinstance(content, list):
        element.extend([_element(*child) for child in content])
    else:
        element.text = str(content)
    return element


def voc_text(photo: PhotoBoxes, classes: Sequence[str]) -> str:
    """A VOC annotation, whose pixels count from 1 and include the last."""
    fields: list = [
        ("filename", photo.name),
        ("size", [("width", photo.width), ("height", photo.height), ("depth", 3)]),
    ]
    for (x1, y1, x2, y2), score, label in photo.rows():
        xmin, ymin = min(round(x1) + 1, photo.width), min(round(y1) + 1, photo.height)
        box = [("xmin", xmin), ("ymin", ymin), ("xmax", max(round(x2), xmin)), ("ymax", max(round(y2), ymin))]
        fields.append(
            ("object", [("name", classes[label]), ("difficult", 0), ("score", f"{score:.5g}"), ("bndbox", box)])
        )
    root = _element("annotation", fields)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def yolo_text(photo: PhotoBoxes, classes: Sequence[str]) -> str:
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
