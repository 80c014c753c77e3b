"""Detections as tables: a row for each box, or the counts in each file."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell, WriteOnlyCell

from .results import PhotoBoxes

SUFFIXES = (".csv", ".xlsx")
SHEET_ROWS = 2**20  # Excel's limit
# What a spreadsheet would take for a formula, and what would look like that once it is unescaped.
FORMULA = re.compile(r"'*(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])")


def unescaped(cell: str) -> str:
    """Without the apostrophe that keeps it text in a CSV."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def box_rows(photos: Iterable[PhotoBoxes], classes: Sequence[str], thresholds: Sequence[float]) -> Iterator[list]:
    yield ["file", "time", "class", "score", "x1", "y1", "x2", "y2", "image width", "image height", "threshold"]
    for photo in photos:
        for box, score, label in photo.rows():
            found = [classes[label], round(score, 4), *(round(value, 1) for value in box)]
            yield [photo.name, photo.time, *found, photo.width, photo.height, thresholds[label]]


def count_rows(photos: Iterable[PhotoBoxes], classes: Sequence[str], thresholds: Sequence[float]) -> Iterator[list]:
    """A clip's counts and scores are the highest of its frames'."""
    yield ["file", *(f"{name} {what}" for what in ("count", "score", "threshold") for name in classes)]
    for name, frames in groupby(photos, lambda photo: photo.name):
        counts, best = np.zeros(len(classes), int), np.zeros(len(classes))
        for frame in frames:
            counts = np.maximum(counts, np.bincount(frame.labels, minlength=len(classes)))
            best = np.maximum(best, frame.best)
        yield [name, *counts.tolist(), *best.round(4).tolist(), *thresholds]


def write_csv(path: Path, rows: Iterable[list]) -> None:
    """With a byte-order mark, without which Excel does not take it for UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        # Text is in quotes, or a spreadsheet that parts cells at `;` would find a formula after one.
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows
        )


def write_xlsx(path: Path, rows: Iterator[list]) -> None:
    """Rows that one sheet cannot hold go on in the next, under the same heading."""
    book, heading = openpyxl.Workbook(write_only=True), next(rows)

    def text(value: str) -> Cell:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value.encode(errors="backslashreplace").decode()))
        cell.data_type = "s"
        return cell

    sheet, free = book.create_sheet(), SHEET_ROWS
    for row in chain([heading], rows):
        if not free:
            sheet, free = book.create_sheet(), SHEET_ROWS - 1
            sheet.append(list(map(text, heading)))
        sheet.append([text(cell) if isinstance(cell, str) else cell for cell in row])
        free -= 1
    book.save(path)
