"""Decoding of image files, as cameras and editors save them."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile

from mmicl.compute import parallel_map
from mmicl.errors import UserError, bullet_list

# Pillow would hand other formats, EPS for one, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
MAX_PIXELS = 150_000_000
# What stands a photo upright, by its EXIF orientation. Pillow's exif_transpose fails on any other tag that is mistyped.
UPRIGHT = dict(zip("2345678", map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2))))
OUTLIERS = 0.02  # per cent of a deep image's pixels, at either end, that may be dead or hot
END_MARKER = b"\xff\xd9"
MAX_NAMED = 200
SIGNATURE = b"Drawn by mmicl"  # the comment in every drawing and crop
PathLike = TypeVar("PathLike", str, Path)

pillow_heif.register_heif_opener()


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
    except Exception as error:  # decoders raise all kinds for a damaged file
        if isinstance(error, Image.DecompressionBombError):
            cause = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
        elif isinstance(error, Image.UnidentifiedImageError):
            cause = "not a JPEG, PNG, HEIC, AVIF, WebP, BMP, TIFF, GIF or PPM image"
        else:
            cause = getattr(error, "strerror", None) or str(error)
        summary = f"{path}: {cause}"
        raise ImageError(f"Cannot read the image {summary}. Replace it or leave it out.", summary) from error


@contextmanager
def _opened(source: str | Path | io.BytesIO) -> Iterator[ImageFile.ImageFile]:
    with Image.open(source, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # EXIF data that is past reading says nothing
        return UPRIGHT.get(str(image.getexif().get(ExifTags.Base.Orientation)))
    return None


def _upright_shape(image: Image.Image) -> tuple[int, int]:
    # Pillow turns a TIFF itself.
    across = image.format != "TIFF" and _turn(image) in [UPRIGHT[each] for each in "5678"]
    return image.size if across else image.size[::-1]


def _eight_bits(values: np.ndarray) -> Image.Image:
    """Deep pixels as a viewer shows them. 10-bit, 12-bit, thermal and float data use a sliver of their type's range."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (OUTLIERS, 100 - OUTLIERS)) if finite.size else (0, 0)
    if values.dtype.kind != "f" and low >= 0 and low + 2**14 < high < 2**16:
        low, high = 0, 2**16 - 1
    elif low == high and finite.size:
        low, high = finite.min(), finite.max()
    levels = (values.astype(np.float32) - np.float32(low)) * np.float32(255 / (float(high) - float(low) or 1))
    return Image.fromarray(np.nan_to_num(levels).clip(0, 255).round().astype(np.uint8))


def to_bgr(image: Image.Image) -> np.ndarray:
    """(H, W, 3) uint8 in mmdet's channel order: upright, and on white where it was transparent."""
    image.load()
    turn = _turn(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    return cv2.cvtColor(np.asarray(image if turn is None else image.transpose(turn)), cv2.COLOR_RGB2BGR)


def _decode(content: bytes, min_side: int | None) -> Photo:
    with _opened(io.BytesIO(content)) as image:
        if image.mode == "RGB" and image.format in ("PNG", "TIFF") and ";16" in str(image.tile):
            # Of 16-bit colour Pillow keeps the upper byte, which is all but empty in 12-bit data.
            values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            return Photo.whole(np.array(_eight_bits(values)))
        shape = _upright_shape(image)
        if min_side:
            image.draft(None, (min_side, min_side))
        return Photo(to_bgr(image), shape)


def read_photo(path: str | Path, min_side: int | None = None) -> Photo:
    """Decode a file as :func:`to_bgr` does. Unlike OpenCV, Pillow refuses a file that is cut short.

    With ``min_side``, a large JPEG comes out smaller and several times sooner, with no side under that many pixels.
    """
    with naming_image(path):
        with _opened(path):  # refuses a huge or foreign file before it is read
            content = Path(path).read_bytes()
        try:
            return _decode(content, min_side)
        except OSError:
            # Some cameras leave a JPEG's end marker out. The picture is whole if what follows makes no difference.
            if content.startswith(b"\xff\xd8"):
                first, second = (_decode(content + filler + END_MARKER, min_side) for filler in (b"", b"\xa5" * 999))
                if np.array_equal(first.pixels, second.pixels):
                    return first
            raise


def stated_shape(path: str | Path) -> tuple[int, int]:
    """The upright height and width that an image's header gives."""
    with naming_image(path), _opened(path) as image:
        return _upright_shape(image)


def is_plain(path: Path) -> bool:
    """Whether any reader shows the picture as :func:`read_photo` does."""
    with naming_image(path), _opened(path) as image:
        usual = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L") and ";16" not in str(image.tile)
        return usual and not image.has_transparency_data and _turn(image) is None


def signed_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    """BGR pixels as a JPEG whose comment is ``SIGNATURE``."""
    content = io.BytesIO()
    Image.fromarray(pixels[:, :, ::-1]).save(content, "JPEG", quality=quality, comment=SIGNATURE)
    return content.getvalue()


def jpeg_comment(path: Path) -> bytes | None:
    with naming_image(path), _opened(path) as image:
        return image.info.get("comment")


def image_shape(path: str | Path) -> tuple[int, int]:
    """The upright height and width of an image that decodes to its end."""
    with naming_image(path):
        status = Path(path).stat()
    return _shape(str(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(1 << 18)
def _shape(path: str, version: tuple) -> tuple[int, int]:
    return read_photo(path, 1).shape


def unreadable(paths: Iterable[PathLike]) -> dict[PathLike, str]:
    """The images that cannot be read, each with its path and the cause."""

    def problem(path: PathLike) -> tuple[PathLike, str]:
        try:
            image_shape(path)
        except ImageError as error:
            return path, error.summary
        return path, ""

    return {path: summary for path, summary in parallel_map(problem, paths) if summary}


def refuse_images(problems: Sequence[str]) -> None:
    """One error that names all these problems, if there are any."""
    if problems:
        listed = bullet_list(sorted(problems), MAX_NAMED)
        raise UserError(f"{len(problems)} of the images cannot be used. Replace them or leave them out:{listed}")
