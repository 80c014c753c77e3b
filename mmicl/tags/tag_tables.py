"""Tags from a CSV or TSV: a list of tags in a cell, a row for each tag, or a 0/1 column for each class."""

import re
from pathlib import Path

from mmicl.errors import UserError

from .entries import Entry, read_text
from .photos import PhotoFolder, fold, is_photo_name
from .tables import Row, parse_table

MAX_MEGABYTES = 100
TAG_HEADER = re.compile(r"(tags?|labels?|class|classes|category|categories|keywords?)([ _-]?(names?|\d+))?")
YES, NO = {"1", "1.0", "1,0", "true", "yes", "y", "x"}, {"", "0", "0.0", "0,0", "-1", "false", "no", "n"}
UNKNOWN = "?"  # in a class's own column
FLAGS = YES | NO | {UNKNOWN}
# Each could mean "none of the classes" or "not looked at".
PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "\N{EM DASH}", "\N{EN DASH}"}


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


def _flagged_entry(row: Row, header: Row, image: int, columns: list[int]) -> Entry:
    for column in columns:
        if fold(row.cell(column)) not in FLAGS or (row.cell(column) and not header.cell(column)):
            raise ValueError(
                f"line {row.line} has {row.cell(column)!r} under {header.cell(column)!r}. Either name one column "
                "'tags', or give each class a named column that holds only 0, 1 and, for unknown, ?"
            )
    tags, unknown = ([header.cell(i) for i in columns if fold(row.cell(i)) in marks] for marks in (YES, {UNKNOWN}))
    return Entry(row.cell(image), tags, unknown=unknown)


def _entries(header: Row | None, rows: list[Row], image: int, photos: PhotoFolder) -> list[Entry]:
    headings = [fold(cell) for cell in header.cells] if header else []
    width = max(len(row.cells) for row in rows)
    # A column with no heading before the photos' is a row number; one after the last heading holds further tags.
    before = [column for column in range(image) if not header or header.cell(column)]
    others = [*before, *range(image + 1, max(width, len(headings)))]
    named = [column for column in others if header and header.cell(column)]
    tagged = [column for column in named if TAG_HEADER.fullmatch(headings[column])]
    values = [fold(row.cell(column)) for row in rows for column in tagged or others if row.cell(column)]
    flags = sum(value in FLAGS for value in values)

    # Several columns of 0 and 1 are classes, even if they happen to be called "class1" and "class2".
    if header and (
        (flags == len(values) and len(tagged) > 1) or (not tagged and (len(named) > 1 or 2 * flags >= len(values) > 0))
    ):
        return [_flagged_entry(row, header, image, others) for row in rows]
    if flags == len(values) > 0:
        raise ValueError("its tags are all 0 and 1. Put each class's name at the top of its column")
    if tagged and width > len(headings):
        if tagged[-1] != len(headings) - 1:
            line = next(row.line for row in rows if len(row.cells) > len(headings))
            raise ValueError(f"line {line} has more cells than there are headings. Put quotes around a list of tags")
        tagged += range(len(headings), width)
    return [Entry(row.cell(image), _listed_tags(row, tagged or others, photos)) for row in rows]


def read_table(path: Path, photos: PhotoFolder) -> tuple[list[Entry], list[str]]:
    """A table's entries, and the lines above them that were passed over."""
    try:
        table = parse_table(read_text(path, MAX_MEGABYTES), photos, example="photo.jpg,cat;dog")
        return _entries(table.header, table.body, table.image, photos), table.titles
    except ValueError as error:
        raise UserError(f"Cannot read tags from {path}: {error}.") from None
