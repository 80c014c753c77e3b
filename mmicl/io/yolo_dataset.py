"""The layout of a data set that Ultralytics trains on."""

import io
import os
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import yaml
from PIL import Image

from .images import is_plain, read_photo

VAL_SHARE = 0.2
KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def split(names: Collection[str]) -> dict[str, str]:
    """``train`` or ``val``, by each photo's name, so that more photos move no earlier one. Two fill both parts."""
    draws = {name: zlib.crc32(os.fsencode(name)) % 1000 / 1000 for name in names}
    parts = {name: "val" if draw < VAL_SHARE else "train" for name, draw in draws.items()}
    order = sorted(draws, key=draws.__getitem__)
    return parts | dict.fromkeys(order[:1], "val") | dict.fromkeys(order[-1:], "train")


def places(folder: Path, name: str, part: str) -> tuple[Path, Path]:
    """Of a photo and of its labels. Sub-folders go into the name: one called ``images`` would hide the labels."""
    flat = PurePosixPath(name.replace("/", "__"))
    picture = flat if flat.suffix.lower() in KEPT_SUFFIXES else f"{flat.name}.jpg"
    return folder / "images" / part / picture, (folder / "labels" / part / picture).with_suffix(".txt")


def picture(source: Path, suffix: str) -> bytes:
    """The file itself if every reader sees in it what mmicl saw, or else those pixels."""
    if source.suffix == suffix and is_plain(source):
        return source.read_bytes()
    content, kind = io.BytesIO(), "PNG" if suffix.lower() == ".png" else "JPEG"
    Image.fromarray(read_photo(source).pixels[:, :, ::-1]).save(content, kind, quality=95)
    return content.getvalue()


def data_yaml(classes: Sequence[str], parts: Collection[str], **more: object) -> str:
    """With no ``path``, the folders are looked for beside the file, so the data set can be moved."""
    train, val = (
        f"images/{first if first in parts else other}" for first, other in (("train", "val"), ("val", "train"))
    )
    content = dict(train=train, val=val, names=dict(enumerate(classes)), **more)
    return yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
