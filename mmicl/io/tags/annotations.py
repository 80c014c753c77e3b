"""Tags, and boxes, from a COCO, VOC or YOLO annotation set."""

import json
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np
import yaml

from mmicl.errors import UserError
from mmicl.io.images import stated_shape
from mmicl.io.photos import PhotoFolder
from mmicl.io.text import read_bytes, read_text

from .entries import Box, Entry, Review

MAX_MEGABYTES = 1000
YOLO_CLASS_LISTS = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
YOLO_OTHER_FILES = ("classes", "train", "val", "valid", "test", "readme", "license")


def read_coco(path: Path, *, with_boxes: bool) -> list[Entry]:
    """Also COCO Camera Traps, whose annotations may have a count and no box."""
    try:
        content = json.loads(read_bytes(path, MAX_MEGABYTES))
        if not isinstance(content, dict):
            raise ValueError("it is a list, as Label Studio's JSON is. Export it as CSV or as COCO")
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        entries = {}
        for image in content["images"]:
            size = tuple(float(image.get(side) or 0) for side in ("height", "width"))
            entries[image["id"]] = Entry(str(image["file_name"]), [], size=size)
            if "partly_done" in image:
                stated = bool(image["partly_done"]) and isinstance(image.get("tags"), list)
                entries[image["id"]].review = Review(bool(image["partly_done"]), stated)
                entries[image["id"]].tags = list(map(str, image["tags"])) if stated else []
        if len(entries) < len(content["images"]):
            raise ValueError("two images have the same id")
        for annotation in content["annotations"]:
            entry, tag = entries[annotation["image_id"]], names[annotation["category_id"]]
            if any(annotation.get(key) == 0 for key in ("count", "score", "confidence")):
                continue
            entry.tags.append(tag)
            entry.drawn |= bool(annotation.get("bbox"))
            if with_boxes and annotation.get("bbox"):
                x, y, width, height = map(float, annotation["bbox"])
                entry.boxes.append(Box(tag, (x, y, x + width, y + height), bool(annotation.get("iscrowd"))))
    except KeyError as error:
        raise UserError(f"{path} is not a whole COCO annotation file: the key or id {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{path} is not a COCO annotation file: {error}.") from None
    return list(entries.values())


def _read_voc_file(path: Path, folder: Path, photos: PhotoFolder, *, with_boxes: bool) -> Entry:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag == "annotations":
            raise UserError(f"{path} is in CVAT's own format. Export the task as COCO, PASCAL VOC or YOLO.")
        # <filename> often keeps the name that the photo had before it was renamed.
        stated = root.findtext("filename") or path.stem
        own = [stated, path.stem] if PurePosixPath(stated).stem == path.stem else [path.stem]
        names = [*((path.parent.relative_to(folder) / name).as_posix() for name in own), *own]
        size = tuple(float(root.findtext(f"size/{side}") or 0) for side in ("height", "width"))
        entry = Entry(next(filter(photos.matches, names), stated), [], size=size, drawn=True)
        for item in root.findall("object"):
            tag, difficult = item.findtext("name", "").strip(), item.findtext("difficult", "").strip() == "1"
            if not tag:
                raise ValueError("an object has no name")
            if not difficult:
                entry.tags.append(tag)
            if with_boxes:
                x1, y1, x2, y2 = (
                    float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
                )
                entry.boxes.append(Box(tag, (x1 - 1, y1 - 1, x2, y2), difficult))
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise UserError(f"{path} is not a VOC annotation: {error}. Mend it or take it out.") from None
    return entry


def _yolo_classes(folder: Path) -> dict[int, str]:
    folders = (folder, *folder.absolute().parents[:2])
    path = next((each / name for each in folders for name in YOLO_CLASS_LISTS if (each / name).is_file()), None)
    if path is None:
        raise UserError(f"{folder} has YOLO labels, but no {' or '.join(YOLO_CLASS_LISTS)} names their classes.")
    text = read_text(path, 1)
    try:
        # The base loader keeps a class that is called "no" or "1" as text.
        names = yaml.load(text, yaml.BaseLoader)["names"] if path.suffix == ".yaml" else text.strip().splitlines()
        return {int(number): name for number, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise UserError(f"{path} has no list of the classes' `names`.") from None


def _read_yolo_file(path: Path, name: str, classes: dict[int, str], photos: PhotoFolder, *, with_boxes: bool) -> Entry:
    entry, found = Entry(name, [], drawn=True), photos.matches(name)
    for number, line in enumerate(read_text(path, 10).splitlines(), 1):
        try:
            if values := list(map(float, line.split())):
                points = np.reshape(values[1 : 5 if len(values) == 6 else None], (-1, 2))  # a sixth number is a score
                if len(points) < 2:
                    raise ValueError
                entry.tags.append(classes[values[0]])  # type: ignore[index]
                if with_boxes and len(found) == 1:
                    outline = points[0] + points[1] * [[-0.5], [0.5]] if len(points) == 2 else points
                    corners = np.ravel([outline.min(0), outline.max(0)]) * (stated_shape(found[0])[::-1] * 2)
                    entry.boxes.append(Box(entry.tags[-1], tuple(corners.tolist()), ignored=False))
        except (ValueError, KeyError):
            raise UserError(f"Line {number} of {path} is not the number of a known class and a box.") from None
    return entry


def is_voc_split(path: Path) -> bool:
    return path.suffix == ".txt" and path.absolute().parent.parent.name == "ImageSets"


def read_files(path: Path, photos: PhotoFolder, *, with_boxes: bool) -> list[Entry]:
    """Read a folder of VOC or YOLO files, or those that a list such as ``ImageSets/Main/train.txt`` names."""
    if is_voc_split(path):
        folder = path.absolute().parents[2] / "Annotations"
        ids = [line.split()[0] for line in read_text(path, MAX_MEGABYTES).splitlines() if line.strip()]
        files = [folder / f"{image_id}.xml" for image_id in ids]
    else:
        folder, files = path, sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    if voc := [file for file in files if file.suffix.lower() == ".xml"]:
        return [
            _read_voc_file(file, folder if file != path else path.parent, photos, with_boxes=with_boxes) for file in voc
        ]
    yolo = {
        file: "/".join(
            "images" if part == "labels" else part for part in file.relative_to(folder).with_suffix("").parts
        )
        for file in files
        if file.suffix.lower() == ".txt" and file.name.lower().partition(".")[0] not in YOLO_OTHER_FILES
    }
    if not yolo:
        raise UserError(f"{path} has no VOC or YOLO files. To use the names of sub-folders as tags, leave --tags out.")
    classes = _yolo_classes(folder)
    return [_read_yolo_file(file, name, classes, photos, with_boxes=with_boxes) for file, name in yolo.items()]
