"""A CSV or TSV with a column of photos, as spreadsheets and people write it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .photos import PhotoFolder, fold, is_photo_name, tidy

IMAGE_HEADER = re.compile(r"(image|img|photo|picture|file)s?[ _-]?(file|name|path|id)?|name|path|id")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table(NamedTuple):
    titles: list[str]  # the lines above it, which were passed over
    header: Row | None
    body: list[Row]
    image: int  # the photos' column
    delimiter: str


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, without their empty cells at the end."""
    text = text.replace("\0", "")  # as tidy would, but Python 3.10's csv refuses it first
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


def parse_table(text: str, photos: PhotoFolder, *, example: str) -> Table:
    """Find the delimiter, the photos' column and the heading. A ``ValueError`` says what is wrong."""
    try:
        layout = _find_layout(text, photos)
        if layout is None:
            raise ValueError(f"it names no photo of {photos.root}. Its rows should look like `{example}`")
        delimiter, image = layout
        rows = [
            row
            for row in _rows(text, delimiter)
            if not row.cells[0].startswith("#") or is_photo_name(row.cell(image)) or photos.matches(row.cell(image))
        ]
    except csv.Error as error:
        raise ValueError(error) from None
    titles, header, body = _split_at_heading(rows, image, photos)
    for row in body:
        if not row.cell(image):
            raise ValueError(f"line {row.line} names no photo. Fill the name in or delete the row")
    return Table([f"line {row.line}: {' '.join(row.cells)}" for row in titles], header, body, image, delimiter)
