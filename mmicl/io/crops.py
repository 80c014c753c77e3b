"""Each box as a picture of its own, in a folder for each class."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmicl.files import write_atomically

from .images import signed_jpeg
from .results import PhotoBoxes

# Not in a folder's name, on one system or another.
UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$|^$|(?i:^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)))')
MAX_NAME = 60
CROP = re.compile(r"(.+?)(_\d+\.\d+s)?_\d+\.jpg", re.DOTALL)


class Crops:
    """``folder/dog/trip/a.jpg_1.jpg`` is the best dog of ``trip/a.jpg``. A clip's have the time before the number."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self.folders: list[Path] = []
        taken = set()
        for label, name in enumerate(classes):
            name = UNSAFE.sub("_", name[:MAX_NAME])
            while name.casefold() in taken:
                name += f"_{label}"
            taken.add(name.casefold())
            self.folders.append(folder / name)

    def existing(self) -> dict[str, list[Path]]:
        """The files that are named as crops are, by the name of their photo or clip."""
        files = defaultdict(list)
        for folder in self.folders:
            for file in folder.rglob("*.jpg"):
                if match := CROP.fullmatch(file.relative_to(folder).as_posix()):
                    files[match[1]].append(file)
        return files

    def write(self, photo: PhotoBoxes, pixels: np.ndarray) -> None:
        """From the photo's BGR pixels, at full size."""
        counts, time = Counter[int](), "" if photo.time is None else f"_{photo.time:.3f}s"
        for (x1, y1, x2, y2), _, label in photo.rows():
            counts[label] += 1
            left, top = min(int(x1), photo.width - 1), min(int(y1), photo.height - 1)
            crop = pixels[top : max(math.ceil(y2), top + 1), left : max(math.ceil(x2), left + 1)]
            write_atomically(self.folders[label] / f"{photo.name}{time}_{counts[label]}.jpg", signed_jpeg(crop, 95))
