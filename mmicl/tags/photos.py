"""Find the photos in a folder, and the one that a name in a tags file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mmicl.errors import UserError

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif")
# Listed as photos too, so that the user hears that they cannot be read.
UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif")


def tidy(text: str) -> str:
    """Without stray spaces or invisible characters, and with accents composed: macOS spells them apart."""
    return " ".join(re.sub(r"[\x00-\x08\x0e-\x1b\u200b\ufeff]", "", unicodedata.normalize("NFC", text)).split())


def fold(text: str) -> str:
    """The same for all spellings that people mean as one."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().rstrip(".")


def is_photo_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES + UNSUPPORTED_SUFFIXES)


def list_photos(root: Path) -> list[Path]:
    """The photos at any depth, in order. Hidden files and folders are passed over."""
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Correct the path.")
    photos, seen = [], set()
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        seen.add(here.resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "@eaDir")) and (here / name).resolve() not in seen
        )
        photos += [here / name for name in files if is_photo_name(name) and not name.startswith(".")]
    return sorted(photos)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in map(fold, name.replace("\\", "/").split("/")) if part)  # fold makes "." empty


class PhotoFolder:
    """The photos under ``root``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.photos = list_photos(root)
        self._by_name: dict[str, list[tuple[tuple[str, ...], Path]]] = defaultdict(list)
        for photo in self.photos:
            *folders, name = _parts(self.name(photo))
            stem = fold(photo.stem)
            # A spreadsheet turns 000005 into 5.
            for key in {name, stem, *([stem.lstrip("0") or "0"] if stem.isdecimal() else [])}:
                self._by_name[key].append((tuple(folders), photo))

    def name(self, photo: Path) -> str:
        return photo.relative_to(self.root).as_posix()

    def matches(self, name: str) -> list[Path]:
        """The photos that a name may mean, in any case, with or without its extension and leading folders."""
        parts = _parts(name)
        if not parts:
            return []
        asked = parts[:-1]
        found = []
        for folders, photo in self._by_name.get(parts[-1], []):
            shared = min(len(asked), len(folders))
            if asked[len(asked) - shared :] == folders[len(folders) - shared :]:
                # A name that spells out the photo's whole path beats one that leaves folders out.
                whole = len(folders) + 1 if asked and shared == len(folders) else 0
                exact = tidy(name).replace("\\", "/") in (
                    tidy(self.name(photo)),
                    tidy(self.name(photo.with_suffix(""))),
                )
                found.append(((exact, whole), photo))
        best = max((rank for rank, _ in found), default=None)
        return [photo for rank, photo in found if rank == best]

    def resolve(self, names: Iterable[str]) -> tuple[dict[str, Path], list[str]]:
        """The photo of each name that means exactly one, and what is wrong with the other names."""
        found, problems = {}, []
        for name in dict.fromkeys(names):
            photos = self.matches(name)
            if len(photos) == 1:
                found[name] = photos[0]
            elif photos:
                problems.append(f"{name}: could be {' or '.join(map(self.name, photos[:3]))}")
            else:
                problems.append(f"{name}: not found in {self.root}")
        return found, problems


def class_numbers(classes: Iterable[str]) -> dict[str, int]:
    """Each class's label, by its folded name."""
    return {fold(name): label for label, name in enumerate(classes)}
