"""Bring a tags file and a folder of photos together."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmicl.errors import UserError, bullet_list
from mmicl.files import file_digest
from mmicl.io.images import ImageError, stated_shape
from mmicl.io.photos import PhotoFolder
from mmicl.io.text import class_numbers, fold

from .annotations import is_voc_split, read_coco, read_files
from .entries import Box, Entry, Review
from .meaning import check_class_count, class_names, drop_non_classes
from .tag_tables import read_table

# Folders that sort a data set, not its photos. "train" alone may be a class.
SPLIT_FOLDER = re.compile(
    r"(val|valid|validation|test|testing|training|images|jpegimages|train(?=[\d_ -]))[\d_ -]*(set)?"
)
ANNOTATION_FOLDER = re.compile(r".*(annotation|label|xml|json).*|ann|main|imagesets")
OVERHANG = 0.1  # of a photo's side, by which a drawn box may reach beyond it


@dataclass
class TaggedPhotos:
    """What was read. A photo with no labels is a negative: it shows none of the classes."""

    classes: list[str]
    labels: dict[Path, list[int]]
    boxes: dict[Path, list[Box]]
    problems: list[str]  # names that match no photo, several, or one of another size
    skipped: dict[str, list[str]] = field(default_factory=dict)  # by reason
    unknown: dict[Path, list[int]] = field(default_factory=dict)  # classes that a photo may or may not show
    complete: dict[Path, bool] = field(default_factory=dict)  # for photos whose boxes teach: whether those are all
    reviewed: dict[Path, Review] = field(default_factory=dict)
    has_boxes: bool = False  # whether the file has any, read or not

    def _counts(self, labels: dict[Path, list[int]]) -> list[int]:
        counts = Counter(label for each in labels.values() for label in each)
        return [counts[label] for label in range(len(self.classes))]

    def counts(self) -> list[int]:
        """How many photos each class is on."""
        return self._counts(self.labels)

    def without(self, photos: Collection[Path], *, keep_classes: bool = False) -> "TaggedPhotos":
        """The same without these photos, and without any class that only they show."""
        labels = {photo: each for photo, each in self.labels.items() if photo not in photos}
        used = range(len(self.classes)) if keep_classes else {label for each in labels.values() for label in each}
        new = {old: new for new, old in enumerate(sorted(used))}
        complete = {photo: whole for photo, whole in self.complete.items() if photo in labels}
        unknown = {photo: [new[i] for i in each if i in new] for photo, each in self.unknown.items() if photo in labels}
        labels = {photo: [new[label] for label in each] for photo, each in labels.items()}
        classes = [self.classes[old] for old in new]
        return replace(self, classes=classes, labels=labels, unknown=unknown, complete=complete)

    def summary(self) -> str:
        negatives = sum(not labels for labels in self.labels.values())
        lines = [f"Photos: {len(self.labels)}, of which {negatives} have no tag", f"Classes: {len(self.classes)}"]
        if self.complete:
            boxes, partly = (
                sum(len(self.boxes[photo]) for photo in self.complete),
                list(self.complete.values()).count(False),
            )
            lines.insert(
                1, f"Boxes: {boxes}, on {len(self.complete)} photos" + f", {partly} of them partly done" * bool(partly)
            )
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
            entries += [Entry(name, [each.partition("/")[0] for each in names]) for name in names]
    if not entries:
        raise UserError(f"{photos.root} has no sub-folders to take tags from. Name a tags file with --tags.")
    folders = sorted({entry.name.partition("/")[0] for entry in entries})
    nested = all(entry.name.count("/") > 1 for entry in entries)
    if (list(map(fold, folders)) == ["train"] and nested) or any(
        SPLIT_FOLDER.fullmatch(fold(each)) for each in folders
    ):
        raise UserError(
            f"The sub-folders of {photos.root} ({', '.join(folders[:5])}) look like splits of a data set, not classes. "
            f"Give the folder that has a sub-folder for each class, such as {photos.root / 'train'}, or use --tags."
        )
    return entries


def _misfit(entry: Entry, photo: Path) -> str | None:
    """How the size or the boxes that an entry states show that it is not about this photo, as it stands upright."""
    size = entry.size if all(entry.size) else ()
    with suppress(ImageError):  # named later, with all other unreadable photos
        height, width = stated_shape(photo) if size or entry.boxes else (0, 0)
        if size and size != (height, width) and (entry.boxes or size != (width, height)):
            return f"is said to be {size[1]:g}x{size[0]:g}, but {photo} is {width}x{height} when upright"
        for box in entry.boxes:
            if not all(-OVERHANG <= x / side <= 1 + OVERHANG for x, side in zip(box.corners, (width, height) * 2)):
                return f"has a box outside {photo}, which is {width}x{height} when upright"
    return None


def read_tags(photos: PhotoFolder, source: Path | None, *, with_boxes: bool = False) -> TaggedPhotos:
    """Read the tags of a folder's photos from a table, an annotation set or, if ``source`` is None, its sub-folders."""
    if not photos.photos:
        raise UserError(f"There are no photos in {photos.root}{photos.unread_formats()}.")
    skipped: dict[str, list[str]] = {}
    if source is None:
        entries = _folder_entries(photos)
    elif source.is_dir() or source.suffix.lower() == ".xml" or is_voc_split(source):
        entries = read_files(source, photos, with_boxes=with_boxes)
    elif source.suffix.lower() == ".json":
        entries = read_coco(source, with_boxes=with_boxes)
    elif with_boxes:
        raise UserError(f"{source} has no boxes. Give a COCO JSON file, or a folder of VOC or YOLO files.")
    else:
        entries, skipped = read_table(source, photos)

    check_class_count(entries)
    drop_non_classes(entries)
    found, problems = photos.resolve(entry.name for entry in entries)
    for entry in entries:
        if entry.name in found and (misfit := _misfit(entry, found[entry.name])):
            problems.append(f"{entry.name}: {misfit}")
            del found[entry.name]
    entries = [entry for entry in entries if entry.name in found]
    classes = class_names(entries)
    number = class_numbers(classes)
    labels: dict[Path, set[int]] = defaultdict(set)
    unknown: dict[Path, set[int]] = defaultdict(set)
    boxes: dict[Path, list[Box]] = defaultdict(list)
    for entry in entries:
        photo = found[entry.name]
        labels[photo].update(number[fold(tag)] for tag in entry.tags)
        unknown[photo].update(number[fold(tag)] for tag in entry.unknown if fold(tag) in number)
        boxes[photo] += entry.boxes
        if with_boxes and entry.tags and not entry.boxes and not entry.review:
            problems.append(f"{entry.name}: has a tag but no box")
    unlisted = [photos.name(photo) for photo in photos.photos if photo not in labels]
    skipped |= {"not in the tags file" if source else "not in a sub-folder": unlisted}
    return TaggedPhotos(
        classes,
        {photo: sorted(labels[photo]) for photo in sorted(labels)},
        dict(boxes),
        problems,
        skipped | {"in a format that is not read": list(map(photos.name, photos.passed_over))},
        {photo: sorted(doubts) for photo in labels if (doubts := unknown[photo] - labels[photo])},
        reviewed={found[entry.name]: entry.review for entry in entries if entry.review},
        has_boxes=any(entry.drawn for entry in entries),
    )


def read_boxed(source: Path, training: PhotoFolder) -> TaggedPhotos:
    """Photos with boxes. They are the ones beside their annotations, or if there are none, among those of ``training``.

    Names often repeat from one folder to the next, so the training photos must never be tried first.
    """
    folder = source.absolute() if source.is_dir() else source.absolute().parent
    for root in (folder, *folder.parents):
        beside = PhotoFolder(root)
        if beside.photos:
            boxed = read_tags(beside, source, with_boxes=True)
            if boxed.labels or not all(" not found in " in problem for problem in boxed.problems):
                return boxed
        if root != source.absolute() and not any(ANNOTATION_FOLDER.fullmatch(fold(each)) for each in root.parts[-2:]):
            break
    return read_tags(training, source, with_boxes=True)
