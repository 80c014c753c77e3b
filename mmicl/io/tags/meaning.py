"""Which tags are the names of classes, and which say something else."""

import re
from collections import Counter, defaultdict

from mmicl.errors import UserError
from mmicl.io.text import fold, tidy, words

from .entries import Entry

MAX_CLASSES = 1000
NOTHING = re.compile(
    r"none|nothing|negatives?|background|empty|blank|no (animal|object|defect|finding|tag|label|detection)s?"
)
# Each could mean "none of the classes" or "not looked at".
PLACEHOLDER = re.compile(r"n/?a|#n/a|nan|null|[-?\u2013\u2014]+|un(label+ed|tagged|sorted)|todo|tbd")
DENIAL = re.compile(r"(?:no|not|non|without) (?:an? )?(.+)")
# A tag with a count, a score or a doubt in it, or a sentence.
REMARK = re.compile(r".+(\?| ?[:=] ?[\d.]+| ?[(\[][\d. %]+[)\]]| [x\u00d7] ?\d+)|(\S+ ){6}.*")
GARBLED = re.compile("[\x80-\xff]{4}|[\x80-\x9f\ufffd]")  # another alphabet, read as Western European


def _phrase(tag: str) -> str:
    return " ".join(words(tag))


def _refuse(tag: str, cause: str) -> UserError:
    return UserError(f"The tag {tag!r} {cause}.")


def _check_name(tag: str, known: set[str]) -> None:
    """Refuse a folded tag that is more or less than the name of a class."""
    if PLACEHOLDER.fullmatch(tag):
        raise _refuse(tag, "may mean no class, or not looked at. Call it `none`, or leave its photos out")
    if GARBLED.search(tag):
        raise _refuse(tag, 'looks garbled, as if the file is not UTF-8. In Excel, save it as "CSV UTF-8" or as .xlsx')
    bare = re.sub(r"^\d+ ?x? | ?\(.*\)$", "", tag)
    if REMARK.fullmatch(tag) or (bare != tag and {bare, bare.removesuffix("s")} & known):
        raise _refuse(tag, "has a count or a note in it. Keep only the name of the class")
    if any(tag.count(pair[0]) != tag.count(pair[1]) for pair in ("()", "[]", "{}")):
        raise _refuse(tag, "has a bracket without its partner. Keep only the name of the class")


def _check_lists(known: set[str], *, delimited: bool) -> None:
    """Refuse a tag that is several. If no photo is ``delimited`` into several tags, spaces may be what parts them."""
    joiner = re.compile(r" (?:and|or) |[+&/,;]" + ("" if delimited else "|[ _]"))
    pieces = {tag: set(filter(None, map(str.strip, joiner.split(tag)))) for tag in sorted(known)}
    lists = [frozenset(each) for each in pieces.values() if len(each) > 1]
    # The same words in another order; or more lists than words, some of which lengthen others.
    combinations = len(set(lists)) < len(lists) or (
        len(lists) > len(frozenset().union(*lists)) and any(first < second for first in lists for second in lists)
    )
    for tag, each in pieces.items():
        if len(each) > 1 and (combinations or each <= known or all(map(str.isdecimal, each))):
            raise _refuse(tag, "looks like several tags. Put `;` between tags, or a hyphen in the name of one class")


def drop_non_classes(entries: list[Entry]) -> None:
    """Take out the tags that say that something is absent, such as "empty" and "no deer". Refuse the doubtful ones.

    What has a box around it is a class, whatever its name: an empty shelf, or "no helmet".
    """
    drawn = {fold(tag) for entry in entries if entry.drawn for tag in entry.tags}
    photos: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        photos[entry.name].update(map(fold, entry.tags))
    known = set().union(*photos.values())
    by_words = {_phrase(tag).removesuffix("s"): tag for tag in known}
    absences = set()

    def beside(tag: str) -> list[str]:
        return sorted({other for tags in photos.values() if tag in tags for other in tags})

    for tag in sorted(known - drawn):
        _check_name(tag, known)
        if NOTHING.fullmatch(_phrase(tag)):
            if other := next((each for each in beside(tag) if not NOTHING.fullmatch(_phrase(each))), None):
                raise _refuse(tag, f"means no class, but is on a photo with {other!r}. Take it off, or rename it")
            absences.add(tag)
        elif (denial := DENIAL.fullmatch(_phrase(tag))) and by_words.get(
            denial[1].removesuffix("s"), tag
        ) not in beside(tag):
            absences.add(tag)
    _check_lists(known - drawn - absences, delimited=any(len(tags) > 1 for tags in photos.values()))
    for entry in entries:
        entry.tags = [tag for tag in entry.tags if fold(tag) not in absences]


def check_class_count(entries: list[Entry]) -> None:
    if (count := len({fold(tag) for entry in entries for tag in entry.tags})) > MAX_CLASSES:
        raise UserError(f"There are {count} different tags, and the limit is {MAX_CLASSES}. Keep fewer.")


def class_names(entries: list[Entry]) -> list[str]:
    """Each class in its most common spelling, lower case first among equals."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        for tag in entry.tags:
            spellings[fold(tag)][tidy(tag)] += 1
    return [max((n, name) for name, n in spellings[key].items())[1] for key in sorted(spellings)]
