"""Pictures of detections. mmdet's visualiser takes longer than detecting does, and reads `$` in a name as maths."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmicl.io.clips import clip_comment
from mmicl.io.images import SIGNATURE, ImageError, jpeg_comment, read_photo, signed_jpeg
from mmicl.io.photos import is_clip_name
from mmicl.io.results import PhotoBoxes

FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
COLOURS = ("#ffd43b", "#4dd4ff", "#69f0ae", "#ff8a80", "#e599f7", "#ffa94d", "#91a7ff", "#c0eb75", "#f783ac", "#ffffff")


def is_drawing(path: Path) -> bool:
    """Whether mmicl made this picture or clip."""
    with suppress(ImageError):
        return (clip_comment if is_clip_name(path.name) else jpeg_comment)(path) == SIGNATURE
    return False


def is_original(path: Path) -> bool:
    """Whether this is a picture or a clip that mmicl did not make."""
    if is_clip_name(path.name):
        return path.is_file() and not is_drawing(path)
    with suppress(ImageError):
        return jpeg_comment(path) != SIGNATURE
    return False


def with_boxes(pixels: np.ndarray, photo: PhotoBoxes, classes: Sequence[str] | None, max_side: int) -> np.ndarray:
    """A photo's BGR pixels with its boxes, and their names and scores unless ``classes`` is None."""
    picture = Image.fromarray(pixels[:, :, ::-1])
    if (shrink := max_side / max(picture.size)) < 1:
        picture = picture.resize([max(1, round(side * shrink)) for side in picture.size], reducing_gap=2)
    side = max(picture.size)
    canvas, font = ImageDraw.Draw(picture), ImageFont.truetype(FONT, max(12, side // 45))
    scale = np.tile([picture.width / photo.width, picture.height / photo.height], 2)
    for box, score, label in reversed(list(photo.rows())):  # the best on top
        corners, colour = (box * scale).tolist(), COLOURS[label % len(COLOURS)]
        canvas.rectangle(corners, outline=colour, width=max(2, side // 250))
        if classes is not None:
            text = f" {classes[label]} {score:.2f} "
            width, height = font.getlength(text), font.size * 1.25
            x, y = max(0, min(corners[0], picture.width - width)), max(0, corners[1] - height)
            canvas.rectangle((x, y, x + width, y + height), fill=colour)
            canvas.text((x, y), text, fill="black", font=font)
    return np.asarray(picture)[:, :, ::-1]


def draw_boxes(photo: PhotoBoxes, classes: Sequence[str] | None, *, max_side: int) -> bytes:
    """:func:`with_boxes` of the photo's file, as a JPEG."""
    return signed_jpeg(with_boxes(read_photo(photo.path, max_side).pixels, photo, classes, max_side), 80)
