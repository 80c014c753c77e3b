"""A CSV, TSV or Excel sheet with a column of photos, as spreadsheets and people write it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import openpyxl

from mmicl.errors import UserError
from mmicl.io.photos import PhotoFolder, is_photo_name
from mmicl.io.spreadsheets import unescaped
from mmicl.io.text import fold, read_bytes, read_text, tidy, words

IMAGE_HEADER = re.compile(r"(image|img|photo|picture|file)s?[ _-]?(file|name|path|id)?|name|path|id")
FOLDER_HEADER = re.compile(r"(sub ?)?(folder|dir|directory)( name| path)?|relative path")
MAX_WORKBOOK_MEGABYTES = 20  # it is compressed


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
    folder: int | None  # that of their folders
    delimiter: str

    def name(self, row: Row) -> str:
        """The row's photo."""
        folder = "" if self.folder is None else row.cell(self.folder)
        return f"{folder}/{row.cell(self.image)}" if folder else row.cell(self.image)


def plain_heading(heading: str) -> str:
    """``LabelName``, ``label_name`` and ``Label name`` are all ``label name``."""
    return " ".join(words(re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))) or heading


def table_text(path: Path, max_megabytes: int) -> str:
    """A text file's content, or an Excel workbook's as a TSV."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise UserError(f"{path.suffix} files are not read. Save {path} as .xlsx or as CSV.")
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return read_text(path, max_megabytes)
    try:
        book = openpyxl.load_workbook(io.BytesIO(read_bytes(path, MAX_WORKBOOK_MEGABYTES)), data_only=True)
    except (BadZipFile, KeyError, OSError, SyntaxError):
        raise ValueError("it is not an Excel workbook, or it has a password") from None
    sheets = [sheet for sheet in book.worksheets if any(map(any, sheet.values))]
    if len(sheets) > 1:
        raise ValueError(
            f"it has several sheets: {', '.join(each.title for each in sheets)}. Save the right one as CSV"
        )
    rows = [list(row) for sheet in sheets for row in sheet.values]
    for merged in sheets[0].merged_cells.ranges if sheets else ():  # only the first of merged rows has the value
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank, without their empty cells at the end."""
    text = text.replace("\0", "")  # as tidy would, but Python 3.10's csv refuses it first
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for raw in reader:
        cells = ["\n".join(map(tidy, unescaped(cell).splitlines())).strip() for cell in raw]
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
    headings = enumerate(map(plain_heading, header.cells if header else ()))
    folder = next((i for i, heading in headings if i != image and FOLDER_HEADER.fullmatch(heading)), None)
    return Table([f"line {row.line}: {' '.join(row.cells)}" for row in titles], header, body, image, folder, delimiter)
