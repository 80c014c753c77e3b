"""Tags from a table: a list of tags in a cell, a row for each tag, or a column for each class."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmicl.errors import UserError
from mmicl.io.photos import PhotoFolder, is_clip_name, is_photo_name
from mmicl.io.text import fold

from .entries import Entry
from .meaning import PLACEHOLDER
from .tables import Row, Table, parse_table, plain_heading, table_text

MAX_MEGABYTES = 100
# Headings, as plain_heading gives them.
TAGS = re.compile(
    r"(tags?|labels?|class(es)?|category|categories|keywords?|species|choices?|common|display)( ?(names?|\d+))?"
)
TAG_NUMBERS = re.compile(r"(tag|label|class|category|species) ?(id|index|idx|number)")
PRESENCE = re.compile(r"conf(idence)?|score|prob(ability)?|(is )?present|presence|value|count|n|number|quantity|qty")
COUNT_OF = re.compile(r"(.+)[ _]counts?|(?:n|num|number|count)[ _](?:of )?(.+)", re.IGNORECASE)
# Columns that say nothing about what a photo shows. Only the second kind may also be a class, if it holds flags.
BOOKKEEPING = re.compile(
    r"(.+ )?(id|idx|index)|unnamed 0|row|#|annotator|split|fold|(b?box )?([xy] ?(min|max|center|[012])?|[wh])"
    r"|(image |img |b?box )?(width|height)"
)
DETAILS = re.compile(
    r"notes?|comments?|remarks?|description|caption|source|url|(.+ )?(date|time|at)|timestamp|year|month|day|hour"
    r"|site|station|location|camera|lat(itude)?|lon(g|gitude)?|altitude|temp(erature)?|age|size|area|frame|sequence"
    r"|left|top|right|bottom|bbox|total|(is ?)?(crowd|occluded|truncated|difficult|group of|depiction|inside)"
)
PLACES = re.compile(r"(site|station|location|camera|deployment|split|set)( id| name)?")
YES = {"true", "yes", "y", "x", "present", "positive", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"}
NO = {"-1", "-1.0", "false", "no", "n", "absent", "negative", "rejected"}
UNKNOWN = "?"
COUNT = re.compile(r"(\d+)(?:[.,]0+)?")
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
SEPARATOR = re.compile("[;,|\n\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}]")


class Column(NamedTuple):
    place: int
    heading: str  # as typed
    plain: str
    values: list[str]  # folded, without the empty ones

    def holds(self, pattern: re.Pattern) -> bool:
        return bool(self.values) and all(map(pattern.fullmatch, self.values))

    def __str__(self) -> str:
        return f"the column {self.heading!r}" if self.heading else f"column {self.place + 1}"


def _amount(cell: str) -> int | None:
    """How many a cell says that there are, or None if it is no flag or count."""
    cell = fold(cell)
    if count := COUNT.fullmatch(cell):
        return int(count[1])
    return 1 if cell in YES else 0 if cell in NO or not cell else None


def _split_tags(cell: str) -> list[str]:
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return [tag.strip() for tag in SEPARATOR.split(cell) if tag.strip()]
    try:  # as pandas, JSON or Label Studio write a list
        value = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError):
        return _split_tags(cell[1:-1])
    if isinstance(value, dict) and set(value) <= {"choices"}:
        value = value.get("choices", [])
    tags = list(value) if isinstance(value, list | tuple | set) else [value]
    if not all(isinstance(tag, str | int) for tag in tags):
        raise ValueError(f"{cell[:60]!r} is not a list of tags")
    # numpy writes a list without commas, which Python reads as one text.
    return re.findall("'(.*?)'", cell) if "' '" in cell else [str(tag) for tag in tags if tag != ""]


def _listed_tags(row: Row, columns: Sequence[Column], photos: PhotoFolder) -> list[str]:
    tags = [tag for column in columns for tag in _split_tags(row.cell(column.place))]
    for tag in tags:
        if PLACEHOLDER.fullmatch(fold(tag)):
            raise ValueError(
                f"line {row.line} has the tag {tag!r}. Leave the cell empty if the photo shows none of the classes, "
                "or delete the row if that is not known"
            )
        if is_photo_name(tag) and photos.matches(tag):
            raise ValueError(f"line {row.line} has the photo {tag!r} among its tags. Is a closing quote missing?")
    return [str(int(count[1])) if (count := COUNT.fullmatch(tag)) and "." in tag else tag for tag in tags]


def _presence(row: Row, column: Column) -> int | None:
    """What a row says under a class or a confidence: 0 for absent, None for unknown."""
    cell = row.cell(column.place)
    if cell != UNKNOWN and (_amount(cell) is None or (cell and not column.heading)):
        raise ValueError(
            f"line {row.line} has {cell!r} under {column.heading!r}, which is not a count, yes, no or, for unknown, ?. "
            "If that column holds tags, head it 'tags'; if it does not matter, delete it"
        )
    return _amount(cell)


def _class_entries(table: Table, columns: list[Column]) -> list[Entry]:
    """From a column for each class."""
    names = {}
    for column in columns:
        amounts = [_presence(row, column) for row in table.body]
        stated, most = COUNT_OF.fullmatch(column.heading), max(filter(None, amounts), default=0)
        # Numbers that are never 0 may as well be ids or measures.
        doubtful = len(columns) == 1 or (0 not in amounts and (most > 999 or len(set(amounts)) == len(amounts) > 3))
        if PRESENCE.fullmatch(column.plain) and most > 1:
            raise ValueError(f"{column} does not say what it counts. Head it, for example, 'penguin count'")
        if most > 1 and doubtful and not stated:
            raise ValueError(
                f"{column} may hold counts or the numbers of classes. Head it '{column.heading} count' or 'label'"
            )
        names[column.place] = (stated[1] or stated[2]) if stated else column.heading
    # Roboflow marks a photo with no class in a column of its own.
    columns = [column for column in columns if not re.fullmatch("unlabel+ed", column.plain)]
    entries = []
    for row in table.body:
        amounts_of = [(names[column.place], _presence(row, column)) for column in columns]
        unknown = [name for name, amount in amounts_of if amount is None]
        entries.append(Entry(table.name(row), [name for name, amount in amounts_of if amount], unknown=unknown))
    return entries


def _without_numbers(tagged: list[Column]) -> list[Column]:
    """Of columns of tags, those with names. One that gives the same classes by number is dropped."""
    numbered = [column for column in tagged if column.holds(NUMBER)]
    named = [column for column in tagged if column.values and column not in numbered]
    for column in numbered:
        same = named and TAGS.fullmatch(column.plain) and len(named[0].values) == len(column.values)
        same = same and len(set(zip(column.values, named[0].values))) == len(set(column.values))
        if not same and (named or not column.holds(COUNT) or (len(numbered) > 1 and not numbered[0].heading)):
            raise ValueError(f"{column} has numbers, not tags. Head it 'count' or 'confidence', or delete it")
    return named or tagged


def _check_tags(entries: list[Entry], ignored: list[Column]) -> None:
    """Refuse flags among the tags, and a column that is not understood and might change them."""
    tags = {fold(tag) for entry in entries for tag in entry.tags}
    flags = {tag for tag in tags if tag in ("0", "1", "yes", "no", "true", "false", "absent", "present")}
    if flags == tags != set():
        raise ValueError("its tags are all 0 and 1, or yes and no. Put each class's name at the top of its column")
    if not all(map(str.isdecimal, tags)) and (odd := sorted(flags - {"1"})):
        raise ValueError(f"it has {odd[0]!r} among its tags. Keep only the names of classes there")
    for column in ignored:
        if any(_amount(value) == 0 for value in column.values) or set(column.values) <= YES | {"1"}:
            raise ValueError(f"{column} may say that a tag is absent. Head it 'present' if it does, or delete it")
        if tags & set(column.values):
            raise ValueError(f"{column} holds tags too. Head it 'tags 2' if they count, or delete it")


def _tag_entries(table: Table, tagged: list[Column], others: list[Column], photos: PhotoFolder) -> list[Entry]:
    """From columns of tags. A count or a confidence beside them may say that a row's are absent."""
    presence = [column for column in others if PRESENCE.fullmatch(column.plain) or COUNT_OF.fullmatch(column.heading)]
    tagged, entries = _without_numbers(tagged), []
    if presence and len(tagged) > 1:
        raise ValueError(f"it is not clear which tags {presence[0]} belongs to. Give each tag a row of its own")
    for row in table.body:
        tags = _listed_tags(row, tagged, photos)
        amounts = [_presence(row, column) for column in presence if row.cell(column.place)]
        entries.append(Entry(table.name(row), tags * all(amounts), unknown=tags * (None in amounts)))
    _check_tags(
        entries, [each for each in others if each.values and each not in presence and not DETAILS.fullmatch(each.plain)]
    )
    return entries


def _check_places(table: Table, columns: list[Column]) -> None:
    """Cameras repeat their file names, so rows with one name and two sites are about two photos."""
    for column in (each for each in columns if PLACES.fullmatch(each.plain)):
        places: dict[str, str] = {}
        for row in table.body:
            if (place := row.cell(column.place)) and places.setdefault(table.name(row), place) != place:
                raise ValueError(
                    f"{table.name(row)} has several values in {column}, so it may be several photos. Head that column "
                    "'folder' if it names their folders, or keep the rows of one"
                )


def _stated_sizes(table: Table, columns: list[Column]) -> list[tuple[int, ...]]:
    """Each row's height and width, if the table has those of the photos. Beside an x or a left, they are a box's."""
    sides = [column for side in ("height", "width") for column in columns if column.plain in (side, f"image {side}")]
    boxed = any(re.fullmatch(r"(.+ )?(x|left|x center|cx)", column.plain) for column in columns)
    if boxed or len(sides) != 2 or not all(side.holds(COUNT) for side in sides):
        return []
    return [tuple(_amount(row.cell(side.place)) or 0 for side in sides) for row in table.body]


def _entries(table: Table, photos: PhotoFolder) -> tuple[list[Entry], list[Column]]:
    """The entries, and the columns that were not used."""
    header = table.header or Row(0, [])
    columns = [
        Column(
            i, header.cell(i), plain_heading(header.cell(i)), [fold(row.cell(i)) for row in table.body if row.cell(i)]
        )
        for i in range(max(len(row.cells) for row in (header, *table.body)))
        # A column with no heading before the photos' is a row number.
        if i not in (table.image, table.folder) and (i > table.image or header.cell(i) or not table.header)
    ]
    # `mmicl detect --counts` has these beside each count. Its classes are a model's, whatever they are called.
    counted = [column.heading.removesuffix(" count") for column in columns if column.heading.endswith(" count")]
    scores = {f"{name} {what}" for name in counted for what in ("score", "threshold")}
    detected = any(column.heading in scores for column in columns)
    columns = [column for column in columns if column.heading not in scores]
    tagged = [column for column in columns if TAGS.fullmatch(column.plain)]
    tagged = tagged or [column for column in columns if TAG_NUMBERS.fullmatch(column.plain)]
    others = [column for column in columns if column not in tagged and not BOOKKEEPING.fullmatch(column.plain)]

    def only_flags(column: Column) -> bool:
        return all(value == UNKNOWN or _amount(value) in (0, 1) for value in column.values)

    # Several columns of 0 and 1 are classes, even if they happen to be called "class1" and "class2".
    if len(tagged) > 1 and all(map(only_flags, tagged)):
        tagged, others = [], [*tagged, *others]
    if tagged:
        overflow = [column for column in others if column.place >= len(header.cells)]  # further tags, without quotes
        if overflow and tagged[-1].place != len(header.cells) - 1:
            line = next(row.line for row in table.body if len(row.cells) > len(header.cells))
            raise ValueError(f"line {line} has more cells than there are headings. Put quotes around a list of tags")
        used = tagged + overflow
        entries = _tag_entries(table, used, [column for column in others if column not in overflow], photos)
        used += [column for column in others if PRESENCE.fullmatch(column.plain)]
    else:
        used = [each for each in others if not DETAILS.fullmatch(each.plain) or (each.values and only_flags(each))]
        if columns and not used:
            raise ValueError(f"{columns[0]} does not look like tags. If it is, head it 'tags'")
        values = [value for column in used for value in column.values]
        amounts = sum(value == UNKNOWN or _amount(value) is not None for value in values)
        if table.header and (sum(bool(column.heading) for column in used) > 1 or 2 * amounts >= len(values) > 0):
            entries = _class_entries(table, used)
        else:
            entries = _tag_entries(table, used, [], photos)

    for entry in entries:
        entry.drawn = detected
    _check_places(table, [column for column in columns if column not in used])
    for entry, size in zip(entries, _stated_sizes(table, columns)):
        entry.size = size
    return entries, [column for column in columns if column not in used and column.heading]


def read_table(path: Path, photos: PhotoFolder) -> tuple[list[Entry], dict[str, list[str]]]:
    """A table's entries, and by reason what was passed over."""
    try:
        table = parse_table(table_text(path, MAX_MEGABYTES), photos, example="photo.jpg,cat;dog")
        clips = [table.name(row) for row in table.body if is_clip_name(table.name(row))]
        table = table._replace(body=[row for row in table.body if not is_clip_name(table.name(row))])
        entries, unused = _entries(table, photos)
    except ValueError as error:
        raise UserError(f"Cannot read tags from {path}: {error}.") from None
    return entries, {"above the table": table.titles, "clips": clips, "columns": [column.heading for column in unused]}
