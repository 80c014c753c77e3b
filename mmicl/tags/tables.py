"""Tags from a CSV or TSV: a list of tags in a cell, a row for each tag, or a 0/1 column for each class."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmicl.errors import UserError

from .entries import Entry, read_text
from .photos import PhotoFolder, fold, is_photo_name, tidy

MAX_MEGABYTES = 100
IMAGE_HEADER = re.compile(r"(image|img|photo|picture|file)s?[ _-]?(file|name|path|id)?|name|path|id")
TAG_HEADER = re.compile(r"(tags?|labels?|class|classes|category|categories|keywords?)([ _-]?(names?|\d+))?")
YES, NO = {"1", "1.0", "1,0", "true", "yes", "y", "x"}, {"", "0", "0.0", "0,0", "-1", "false", "no", "n"}
# Each could mean "none of the classes" or "not looked at".
PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "\N{EM DASH}", "\N{EN DASH}"}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, without their empty cells at the end."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for raw in reader:
        cells = ["\n".join(map(tidy, cell.splitlines())).strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)
        line = reader.line_num + 1


def _find_layout(text: str, photos: PhotoFolder) -> tuple[str, int] | None:
    """The delimiter and column under which most cells name photos. Sniffing fails here: tags hold delimiters too."""
    scores = {}
    for delimiter in "\t,;|":
        rows = list(islice(_rows(text, delimiter), 500))
        for column in range(max((len(row.cells) for row in rows), default=0)):
            cells = {row.cell(column) for row in rows}
            # A row number may match a photo's name by chance, so a heading or an extension counts too.
            named = sum(bool(photos.matches(cell)) * (1 + is_photo_name(cell)) for cell in cells)
            headed = any(IMAGE_HEADER.fullmatch(fold(cell)) for cell in cells)
            # A wrong delimiter finds the photos of untagged rows too, but splits no row.
            split = sum(len(row.cells) > 1 for row in rows)
            if named:
                scores[delimiter, column] = (named * (1 + headed), split)
    return max(scores, key=scores.__getitem__, default=None)


def _split_tags(cell: str) -> list[str]:
    if cell.startswith("[") and cell.endswith("]"):  # a list, as pandas writes it
        return [tag.strip("'\"") for tag in _split_tags(cell[1:-1])]
    return [tag.strip() for tag in re.split("[;,|\n\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}]", cell) if tag.strip()]


def _listed_tags(row: Row, columns: list[int], photos: PhotoFolder) -> list[str]:
    tags = [tag for column in columns for tag in _split_tags(row.cell(column))]
    for tag in tags:
        if fold(tag) in PLACEHOLDERS:
            raise ValueError(
                f"line {row.line} has the tag {tag!r}. Leave the cell empty if the photo shows none of the classes, "
                "or delete the row if that is not known"
            )
        if is_photo_name(tag) and photos.matches(tag):
            raise ValueError(f"line {row.line} has the photo {tag!r} among its tags. Is a closing quote missing?")
    return tags


def _flagged_tags(row: Row, header: Row, columns: list[int]) -> list[str]:
    for column in columns:
        if fold(row.cell(column)) not in YES | NO or (row.cell(column) and not header.cell(column)):
            raise ValueError(
                f"line {row.line} has {row.cell(column)!r} under {header.cell(column)!r}. Either name one column "
                "'tags', or give each class a named column that holds only 0 and 1"
            )
    return [header.cell(column) for column in columns if fold(row.cell(column)) in YES]


def _entries(header: Row | None, rows: list[Row], image: int, photos: PhotoFolder) -> list[Entry]:
    headings = [fold(cell) for cell in header.cells] if header else []
    width = max(len(row.cells) for row in rows)
    # A column with no heading before the photos' is a row number; one after the last heading holds further tags.
    before = [column for column in range(image) if not header or header.cell(column)]
    others = [*before, *range(image + 1, max(width, len(headings)))]
    named = [column for column in others if header and header.cell(column)]
    tagged = [column for column in named if TAG_HEADER.fullmatch(headings[column])]
    values = [fold(row.cell(column)) for row in rows for column in tagged or others if row.cell(column)]
    flags = sum(value in YES | NO for value in values)

    # Several columns of 0 and 1 are classes, even if they happen to be called "class1" and "class2".
    if header and (
        (flags == len(values) and len(tagged) > 1) or (not tagged and (len(named) > 1 or 2 * flags >= len(values) > 0))
    ):
        return [Entry(row.cell(image), _flagged_tags(row, header, others)) for row in rows]
    if flags == len(values) > 0:
        raise ValueError("its tags are all 0 and 1. Put each class's name at the top of its column")
    if tagged and width > len(headings):
        if tagged[-1] != len(headings) - 1:
            line = next(row.line for row in rows if len(row.cells) > len(headings))
            raise ValueError(f"line {line} has more cells than there are headings. Put quotes around a list of tags")
        tagged += range(len(headings), width)
    return [Entry(row.cell(image), _listed_tags(row, tagged or others, photos)) for row in rows]


def _split_at_heading(rows: list[Row], image: int, photos: PhotoFolder) -> tuple[list[Row], Row | None, list[Row]]:
    """What is passed over, the heading if there is one, and the table's body."""
    start = next(i for i, row in enumerate(rows) if photos.matches(row.cell(image)))
    above = [i for i in range(start) if len(rows[i].cells) > 1 and not is_photo_name(rows[i].cell(image))]
    if not above:
        start = next(i for i, row in enumerate(rows) if i == start or is_photo_name(row.cell(image)))
        return rows[:start], None, rows[start:]
    # Under a heading that we know, a name that matches nothing is a missing photo and not a title. A heading that we
    # do not know might be a missing photo itself, so the user is shown it.
    known = [i for i in above if IMAGE_HEADER.fullmatch(fold(rows[i].cell(image)))]
    at = (known or above)[-1]
    return rows[: at if known else at + 1], rows[at], [row for row in rows[at + 1 :] if row.cells != rows[at].cells]


def read_table(path: Path, photos: PhotoFolder) -> tuple[list[Entry], list[str]]:
    """A table's entries, and the lines above them that were passed over."""
    text = read_text(path, MAX_MEGABYTES)
    try:
        layout = _find_layout(text, photos)
        if layout is None:
            raise ValueError(f"it names no photo of {photos.root}. Its rows should look like `photo.jpg,cat;dog`")
        delimiter, image = layout
        rows = [
            row
            for row in _rows(text, delimiter)
            if not row.cells[0].startswith("#") or is_photo_name(row.cell(image)) or photos.matches(row.cell(image))
        ]
        titles, header, body = _split_at_heading(rows, image, photos)
        for row in body:
            if not row.cell(image):
                raise ValueError(f"line {row.line} names no photo. Fill the name in or delete the row")
        return _entries(header, body, image, photos), [f"line {row.line}: {' '.join(row.cells)}" for row in titles]
    except (ValueError, csv.Error) as error:
        raise UserError(f"Cannot read tags from {path}: {error}.") from None
