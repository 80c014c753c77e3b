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
MAX_HIDDEN = 0.2  # of a box, by all captions together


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


def _shared(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    return (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(min=0).prod(1)


def place_captions(boxes: np.ndarray, sizes: np.ndarray, canvas: tuple[int, int]) -> dict[int, np.ndarray]:
    """Where the captions of (n, 4) boxes go, given their (n, 2) widths and heights. The first choose first.

    A caption touches its box, covers no other caption and little of any box, and is left out where it cannot.
    """
    room, placed = MAX_HIDDEN * (boxes[:, 2:] - boxes[:, :2]).prod(1), dict[int, np.ndarray]()
    for number, ((left, top, right, bottom), (width, height)) in enumerate(zip(boxes, sizes)):
        corners = [(x, y) for y in (top - height, bottom, top) for x in (left, right - width)]
        for wanted in [*corners, (right, top), (left - width, top)]:
            corner = np.minimum(wanted, np.subtract(canvas, (width, height))).clip(min=0)
            place = np.concatenate([corner, np.add(corner, (width, height))])
            hidden = _shared(boxes, place)
            if (hidden <= room + 1e-3).all() and not _shared(np.reshape([*placed.values()], (-1, 4)), place).any():
                placed[number], room = place, room - hidden
                break
    return placed


def with_boxes(pixels: np.ndarray, photo: PhotoBoxes, classes: Sequence[str], max_side: int) -> np.ndarray:
    """A photo's BGR pixels with its boxes, and their names and scores where there is room."""
    picture = Image.fromarray(pixels[:, :, ::-1])
    if (shrink := max_side / max(picture.size)) < 1:
        picture = picture.resize([max(1, round(side * shrink)) for side in picture.size], reducing_gap=2)
    side = max(picture.size)
    canvas, font = ImageDraw.Draw(picture), ImageFont.truetype(FONT, max(12, side // 45))
    # Each class's best comes first, so that it is named and explains the colour of the others.
    order = list(dict.fromkeys([*np.unique(photo.labels, return_index=True)[1], *range(len(photo.labels))]))
    boxes = photo.boxes[order].reshape(-1, 4) * np.tile([picture.width / photo.width, picture.height / photo.height], 2)
    colours = [COLOURS[label % len(COLOURS)] for label in photo.labels[order]]
    for box, colour in zip(boxes[::-1].tolist(), colours[::-1]):
        canvas.rectangle(box, outline=colour, width=max(2, side // 250))
    texts = [f" {classes[photo.labels[row]]} {photo.scores[row]:.2f} " for row in order]
    sizes = np.array([(font.getlength(text), font.size * 1.25) for text in texts])
    for number, place in place_captions(boxes, sizes, picture.size).items():
        canvas.rectangle(place.tolist(), fill=colours[number])
        canvas.text(place[:2].tolist(), texts[number], fill="black", font=font)
    return np.asarray(picture)[:, :, ::-1]


def draw_boxes(photo: PhotoBoxes, classes: Sequence[str], *, max_side: int) -> bytes:
    """:func:`with_boxes` of the photo's file, as a JPEG."""
    return signed_jpeg(with_boxes(read_photo(photo.path, max_side).pixels, photo, classes, max_side), 80)
