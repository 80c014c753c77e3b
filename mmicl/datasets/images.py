"""Decoding of image files, as cameras and editors save them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmicl.compute import parallel_map
from mmicl.errors import UserError, bullet_list

# Pillow would hand other formats, EPS for one, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
MAX_PIXELS = 150_000_000


class Photo(NamedTuple):
    """Upright BGR pixels, perhaps decoded at a fraction of the photo's size, and its full height and width."""

    pixels: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def whole(cls, pixels: np.ndarray) -> "Photo":
        return cls(pixels, pixels.shape[:2])


class ImageError(UserError):
    """An image that cannot be used."""

    def __init__(self, message: str, summary: str = "") -> None:
        super().__init__(message)
        self.summary = summary  # path and cause alone, for a list of several


@contextmanager
def naming_image(path: str | Path) -> Iterator[None]:
    """Turn whatever goes wrong in reading this file into an :class:`ImageError`."""
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        if isinstance(error, Image.DecompressionBombError):
            cause = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
        elif isinstance(error, Image.UnidentifiedImageError):
            cause = "not a JPEG, PNG, WebP, BMP, TIFF or GIF image"
        else:
            cause = getattr(error, "strerror", None) or str(error)
        summary = f"{path}: {cause}"
        raise ImageError(f"Cannot read the image {summary}. Replace it or leave it out.", summary) from error


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    with naming_image(path):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(path, formats=FORMATS)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image


def to_bgr(image: Image.Image) -> np.ndarray:
    """(H, W, 3) uint8 in mmdet's channel order: upright, and on white where it was transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow's own conversion clips at 255
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)


def read_photo(path: str | Path, min_side: int | None = None) -> Photo:
    """Decode a file as :func:`to_bgr` does. Unlike OpenCV, Pillow refuses a file that is cut short.

    With ``min_side``, a large JPEG comes out smaller and several times sooner, with no side under that many pixels.
    """
    with _opened(path) as image:
        stored = image.size
        if min_side:
            image.draft(None, (min_side, min_side))
        if image.size == stored:
            return Photo.whole(to_bgr(image))
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return Photo(to_bgr(image), stored if turned else stored[::-1])


def image_shape(path: str | Path) -> tuple[int, int]:
    """The upright height and width of an image that decodes to its end."""
    with naming_image(path):
        status = Path(path).stat()
    return _shape(str(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@cache
def _shape(path: str, version: tuple) -> tuple[int, int]:
    return read_photo(path, 1).shape


def check_images(paths: Sequence[str], known_problems: Sequence[str] = ()) -> list[tuple[int, int]]:
    """The shapes of all these images, or one error that names every image that cannot be read."""
    problems = list(known_problems)

    def shape(path: str) -> tuple[int, int]:
        try:
            return image_shape(path)
        except ImageError as error:
            problems.append(error.summary)
            return 0, 0

    shapes = list(parallel_map(shape, paths))
    if problems:
        raise UserError(
            f"{len(problems)} of {len(paths) + len(known_problems)} images cannot be used. "
            "Replace them or leave them out:" + bullet_list(sorted(problems))
        )
    return shapes
