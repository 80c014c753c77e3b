"""Tags, and boxes for scoring, from a COCO or VOC annotation set."""

import json
from pathlib import Path
from xml.etree import ElementTree

from mmicl.errors import UserError

from .entries import Box, Entry, read_text
from .photos import PhotoFolder

MAX_MEGABYTES = 1000


def read_coco(path: Path, *, with_boxes: bool) -> list[Entry]:
    try:
        content = json.loads(read_text(path, MAX_MEGABYTES))
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        entries = {image["id"]: Entry(str(image["file_name"]), []) for image in content["images"]}
        if len(entries) < len(content["images"]):
            raise ValueError("two images have the same id")
        for annotation in content["annotations"]:
            entry, tag = entries[annotation["image_id"]], names[annotation["category_id"]]
            entry.tags.append(tag)
            if with_boxes:
                x, y, width, height = map(float, annotation["bbox"])
                entry.boxes.append(Box(tag, (x, y, x + width, y + height), bool(annotation.get("iscrowd"))))
    except KeyError as error:
        raise UserError(f"{path} is not a whole COCO annotation file: the key or id {error} is missing.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is not a COCO annotation file: {error}.") from None
    return list(entries.values())


def _read_voc_file(path: Path, photos: PhotoFolder, *, with_boxes: bool) -> Entry:
    try:
        root = ElementTree.parse(path).getroot()
        # <filename> often keeps the name that the photo had before it was renamed.
        entry = Entry(path.stem if photos.matches(path.stem) else root.findtext("filename") or path.stem, [])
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


def is_voc_split(path: Path) -> bool:
    return path.suffix == ".txt" and path.absolute().parent.parent.name == "ImageSets"


def read_voc(path: Path, photos: PhotoFolder, *, with_boxes: bool) -> list[Entry]:
    """Read a folder of XML files, or those that a list such as ``ImageSets/Main/train.txt`` names."""
    if is_voc_split(path):
        folder = path.absolute().parents[2] / "Annotations"
        ids = [line.split()[0] for line in read_text(path, MAX_MEGABYTES).splitlines() if line.strip()]
        files = [folder / f"{image_id}.xml" for image_id in ids]
    else:
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() == ".xml" and file.name[0] != ".")
    if not files:
        raise UserError(f"{path} has no VOC annotations. To use the names of sub-folders as tags, leave --tags out.")
    return [_read_voc_file(file, photos, with_boxes=with_boxes) for file in files]
