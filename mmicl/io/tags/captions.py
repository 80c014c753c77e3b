"""Captions from COCO's JSON, Flickr's token file, or a CSV or TSV of ``image,caption``."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mmicl.errors import UserError
from mmicl.io.photos import PhotoFolder
from mmicl.io.text import fold, tidy

from .tables import Table, parse_table, table_text

MAX_MEGABYTES = 500
CAPTION_HEADER = re.compile(r"(captions?|texts?|descriptions?|comments?|sentences?|alt|alt[ _-]?text)[ _-]?\d*")
TOKEN_LINE = re.compile(r"([^\t]+)#\d+ *(?:\t(.*))?")


@dataclass
class CaptionedPhotos:
    """What was read. Every photo in ``captions`` has at least one."""

    captions: dict[Path, list[str]]
    problems: list[str]  # names that match no photo, or several
    skipped: dict[str, list[str]]  # by reason


def _coco_pairs(text: str) -> list[tuple[str, str]]:
    try:
        content = json.loads(text)
        names = {image["id"]: str(image["file_name"]) for image in content["images"]}
        if len(names) < len(content["images"]):
            raise ValueError("two images have the same id")
        return [(names[each["image_id"]], str(each["caption"] or "")) for each in content["annotations"]]
    except KeyError as error:
        raise ValueError(f"it is not a whole COCO captions file: the key or id {error} is missing") from None


def _table_pairs(table: Table, photos: PhotoFolder) -> list[tuple[str, str]]:
    headings = [fold(cell) for cell in table.header.cells] if table.header else [""] * (table.image + 2)
    columns = [column for column, heading in enumerate(headings) if CAPTION_HEADER.fullmatch(heading)]
    if not columns and len(headings) != table.image + 2:
        raise ValueError("it is not clear which column has the captions. Name that column 'caption'")
    columns, last = columns or [table.image + 1], len(headings) - 1
    pairs = []
    for row in table.body:
        if len(row.cells) > len(headings) and last not in columns:
            raise ValueError(f"line {row.line} has more cells than there are headings. Put quotes around its caption")
        for column in columns:
            # A caption at the end of a row may have the delimiter in it, typed without quotes.
            caption = f"{table.delimiter} ".join(row.cells[last:]) if column == last else row.cell(column)
            if any(photos.matches(line.partition(table.delimiter)[0]) for line in caption.splitlines()[1:]):
                raise ValueError(f"the caption of line {row.line} runs on into the next photo's. Is a quote missing?")
            pairs.append((table.name(row), caption))
    return pairs


def _pairs(path: Path, photos: PhotoFolder) -> tuple[list[tuple[str, str]], list[str]]:
    """Each photo's name with a caption, and the lines that were passed over."""
    text = table_text(path, MAX_MEGABYTES)
    if path.suffix.lower() == ".json":
        return _coco_pairs(text), []
    lines = {number: TOKEN_LINE.fullmatch(line) for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if 2 * len(tokens := list(filter(None, lines.values()))) > len(lines):
        if odd := [number for number, match in lines.items() if not match]:
            raise ValueError(f"line {odd[0]} is not like the others: a photo's name, #, a number, a tab and a caption")
        return [(match[1], match[2] or "") for match in tokens], []
    table = parse_table(text, photos, example="photo.jpg,A dog catches a frisbee")
    return _table_pairs(table, photos), table.titles


def read_captions(photos: PhotoFolder, source: Path) -> CaptionedPhotos:
    """Read the captions of a folder's photos."""
    if not photos.photos:
        raise UserError(f"There are no photos in {photos.root}{photos.unread_formats()}.")
    try:
        pairs, titles = _pairs(source, photos)
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"Cannot read captions from {source}: {error}.") from None
    found, problems = photos.resolve(name for name, _ in pairs)
    captions = defaultdict(list)
    for name, caption in pairs:
        if name in found and tidy(caption):
            captions[found[name]].append(tidy(caption))
    without = [photos.name(photo) for photo in photos.photos if photo not in captions]
    skipped = {"without a caption": without, "above the table": titles}
    return CaptionedPhotos(dict(sorted(captions.items())), problems, skipped)
