"""Bring a tags file and a folder of photos together."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mmicl.errors import UserError, bullet_list
from mmicl.files import file_digest

from .annotations import is_voc_split, read_coco, read_voc
from .entries import Box, Entry
from .photos import PhotoFolder, class_numbers, fold, tidy
from .tag_tables import read_table

MAX_CLASSES = 1000
UNTAGGED_FOLDERS = ("none", "negative", "negatives", "background")


@dataclass
class TaggedPhotos:
    """What was read. A photo with no labels is a negative: it shows none of the classes."""

    classes: list[str]
    labels: dict[Path, list[int]]
    boxes: dict[Path, list[Box]]
    problems: list[str]  # names that match no photo, or several
    skipped: dict[str, list[str]] = field(default_factory=dict)  # by reason
    unknown: dict[Path, list[int]] = field(default_factory=dict)  # classes that a photo may or may not show

    def _counts(self, labels: dict[Path, list[int]]) -> list[int]:
        counts = Counter(label for each in labels.values() for label in each)
        return [counts[label] for label in range(len(self.classes))]

    def negatives(self) -> list[int]:
        """For each class, how many photos are known not to show it."""
        return [len(self.labels) - a - b for a, b in zip(self.counts(), self._counts(self.unknown))]

    def counts(self) -> list[int]:
        """How many photos each class is on."""
        return self._counts(self.labels)

    def summary(self) -> str:
        negatives = sum(not labels for labels in self.labels.values())
        lines = [f"Photos: {len(self.labels)}, of which {negatives} have no tag", f"Classes: {len(self.classes)}"]
        for name, count, doubts in zip(self.classes, self.counts(), self._counts(self.unknown)):
            lines.append(f"  {count:>6}  {name}" + f" (unknown on {doubts})" * bool(doubts))
        lines += [f"Skipped, {why}: {len(what)}{bullet_list(what, 5)}" for why, what in self.skipped.items() if what]
        return "\n".join(lines)


def _folder_entries(photos: PhotoFolder) -> list[Entry]:
    """The top sub-folder is the tag. Copies of one photo in several sub-folders all get all of those tags."""
    by_size = defaultdict(list)
    for photo in photos.photos:
        if photo.parent != photos.root:
            by_size[photo.stat().st_size if photo.is_file() else photo].append(photo)
    entries = []
    for alike in by_size.values():
        copies = defaultdict(list)
        for photo in alike:
            copies[len(alike) > 1 and file_digest(photo)].append(photos.name(photo))
        for names in copies.values():
            folders = [name.partition("/")[0] for name in names]
            entries += [Entry(name, [tag for tag in folders if fold(tag) not in UNTAGGED_FOLDERS]) for name in names]
    if not entries:
        raise UserError(f"{photos.root} has no sub-folders to take tags from. Name a tags file with --tags.")
    return entries


def _class_names(entries: list[Entry]) -> list[str]:
    """Each class in its most common spelling, lower case first among equals."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        for tag in entry.tags:
            spellings[fold(tag)][tidy(tag)] += 1
    if len(spellings) > MAX_CLASSES:
        raise UserError(f"There are {len(spellings)} different tags, and the limit is {MAX_CLASSES}. Keep fewer.")
    return [max((n, name) for name, n in spellings[key].items())[1] for key in sorted(spellings)]


def read_tags(photos: PhotoFolder, source: Path | None, *, with_boxes: bool = False) -> TaggedPhotos:
    """Read the tags of a folder's photos from a table, a COCO or VOC set or, if ``source`` is None, its sub-folders."""
    if not photos.photos:
        raise UserError(f"There are no photos in {photos.root}.")
    titles: list[str] = []
    if source is None:
        entries = _folder_entries(photos)
    elif source.is_dir() or is_voc_split(source):
        entries = read_voc(source, photos, with_boxes=with_boxes)
    elif source.suffix.lower() == ".json":
        entries = read_coco(source, with_boxes=with_boxes)
    elif with_boxes:
        raise UserError(f"{source} has no boxes. Give a COCO JSON file or a folder of VOC XML files.")
    else:
        entries, titles = read_table(source, photos)

    classes = _class_names(entries)
    number = class_numbers(classes)
    found, problems = photos.resolve(entry.name for entry in entries)
    labels: dict[Path, set[int]] = defaultdict(set)
    unknown: dict[Path, set[int]] = defaultdict(set)
    boxes: dict[Path, list[Box]] = defaultdict(list)
    for entry in entries:
        if photo := found.get(entry.name):
            labels[photo].update(number[fold(tag)] for tag in entry.tags)
            unknown[photo].update(number[fold(tag)] for tag in entry.unknown if fold(tag) in number)
            boxes[photo] += entry.boxes
    unlisted = [photos.name(photo) for photo in photos.photos if photo not in labels]
    return TaggedPhotos(
        classes,
        {photo: sorted(labels[photo]) for photo in sorted(labels)},
        dict(boxes),
        problems,
        {"not in the tags file" if source else "not in a sub-folder": unlisted, "above the table": titles},
        {photo: sorted(doubts) for photo in labels if (doubts := unknown[photo] - labels[photo])},
    )
