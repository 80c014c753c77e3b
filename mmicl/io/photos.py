"""Find the photos in a folder, and the one that a name in a tags file means."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from mmicl.errors import UserError

from .text import fold, tidy

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm"),
)
CLIP_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".asf"),
    *(".flv", ".ogv"),
)
# Pictures that are not read, but counted: cameras' raw files, and those of editors and instruments.
OTHER_PICTURES = re.compile(
    r"\.(dng|cr[23w]|nef|nrw|arw|sr[2fw]|raf|orf|rw2|pef|x3f|3fr|raw|gpr|psd|xcf|svg|eps|ico|tga|pcx|exr|hdr|pfm"
    r"|jp2|j2k|jpx|jxl|jxr|qoi|dcm|dicom|nii|fits?|czi|nd2|lif|svs|ndpi)$",
    re.IGNORECASE,
)
FROM_ANOTHER_MACHINE = re.compile(r"[/\\~]|\w+:[/\\]")

Parts = tuple[str, ...]


class Listing(NamedTuple):
    photos: list[Path]
    passed_over: list[Path]  # pictures in a format that is not read


def is_photo_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_clip_name(name: str) -> bool:
    return name.lower().endswith(CLIP_SUFFIXES)


def list_photos(root: Path, *, clips: bool = False) -> Listing:
    """The pictures at any depth, and perhaps the ``clips``, in order. Hidden files and folders are left out."""
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Correct the path.")
    photos, others, seen, suffixes = [], [], set(), SUFFIXES + CLIP_SUFFIXES * clips
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        seen.add(here.resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "@eaDir")) and (here / name).resolve() not in seen
        )
        photos += [here / name for name in files if name.lower().endswith(suffixes) and not name.startswith(".")]
        others += [here / name for name in files if OTHER_PICTURES.search(name) and not name.startswith(".")]
    return Listing(sorted(photos), sorted(others))


def _parts(name: str) -> Parts:
    if re.match(r"\w\w+://", name):
        name = unquote(urlsplit(name).path)
    return tuple(part for part in map(fold, name.replace("\\", "/").split("/")) if part)  # fold makes "." empty


def _shared_ending(first: Parts, second: Parts) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first[::-1], second[::-1]))))


class PhotoFolder:
    """The photos under ``root``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.photos, self.passed_over = list_photos(root)
        self._by_path: dict[Parts, list[Path]] = defaultdict(list)
        self._by_ending: dict[Parts, list[Path]] = defaultdict(list)
        for photo in self.photos:
            *folders, name = _parts(self.name(photo))
            stem = fold(photo.stem)
            # A spreadsheet turns 000005 into 5.
            for key in {name, stem, *([stem.lstrip("0") or "0"] if stem.isdecimal() else [])}:
                self._by_path[(*folders, key)].append(photo)
                for start in range(1, len(folders) + 1):
                    self._by_ending[(*folders[start:], key)].append(photo)

    def name(self, photo: Path) -> str:
        return photo.relative_to(self.root).as_posix()

    def unread_formats(self) -> str:
        """Says, for the end of a sentence, which pictures were passed over."""
        suffixes = sorted({path.suffix.lower() for path in self.passed_over})
        return f" ({len(self.passed_over)} files are {' or '.join(suffixes)}, which is not read)" if suffixes else ""

    def _lookup(self, name: str) -> tuple[list[Path], Parts]:
        """The photos that a name may mean, and the folders that it states above ``root``."""
        parts = _parts(name)
        if parts not in self._by_path and parts in self._by_ending:
            return self._by_ending[parts], ()
        for start in range(len(parts)):
            if photos := self._by_path.get(parts[start:]):
                if len(photos) > 1:  # a.jpg and A.jpg, or 5.jpg and 005.jpg
                    typed = tidy(name).replace("\\", "/").rpartition("/")[2]
                    photos = [photo for photo in photos if typed in (tidy(photo.name), tidy(photo.stem))] or photos
                return photos, parts[:start]
        return self._lookup(unquote(name)) if unquote(name) != name else ([], ())

    def matches(self, name: str) -> list[Path]:
        """The photos that a name may mean, in any case, with or without its extension and leading folders."""
        return self._lookup(name)[0]

    def _is_another_file(self, name: str, photo: Path) -> bool:
        """Whether the name is the path of a file on this disk that is not the photo or a copy of it."""
        folders = self.root.resolve().parents
        files = (folder / name.replace("\\", "/") for folder in folders)
        return any(os.path.isfile(file) and not filecmp.cmp(file, photo) for file in files)  # noqa: PTH113 (never raises)

    def _in_other_folders(self, found: dict[str, Path], above: dict[str, Parts]) -> list[str]:
        """The names whose folders ``above`` the root show that they mean another photo than the one ``found``.

        Folders that are not the root's own are let pass only where a move or a rename explains them.
        """
        roots = {_parts(str(root)) for root in (self.root.absolute(), self.root.resolve())}
        agreement = {each: max(_shared_ending(each, root) for root in roots) for each in set(above.values())}
        best = max(agreement.values(), default=0)
        renamed = {above[name] for name in above if not FROM_ANOTHER_MACHINE.match(name)}
        claims = defaultdict(set)
        for name, folders in above.items():
            if agreement[folders] == best:
                claims[found[name]].add(folders)
        return [
            name
            for name, folders in above.items()
            if agreement[folders] < len(folders)
            and (
                agreement[folders] < best
                or len(claims[found[name]]) > 1
                or (not best and folders in renamed and len(renamed) > 1)
                or self._is_another_file(name, found[name])
            )
        ]

    def resolve(self, names: Iterable[str]) -> tuple[dict[str, Path], list[str]]:
        """The photo of each name that means exactly one, and what is wrong with the other names."""
        found, above, problems = {}, {}, []
        for name in dict.fromkeys(names):
            photos, folders = self._lookup(name)
            if len(photos) == 1:
                found[name] = photos[0]
                if folders:
                    above[name] = folders
            elif photos:
                problems.append(f"{name}: could be {' or '.join(map(self.name, photos[:3]))}")
            elif OTHER_PICTURES.search(name):
                problems.append(f"{name}: this format is not read")
            else:
                problems.append(f"{name}: not found in {self.root}")
        problems += [
            f"{name}: in another folder than {found.pop(name)}" for name in self._in_other_folders(found, above)
        ]
        return found, problems
