"""The ways in which proposal files spell a box, and a check that a file is read in the right one."""

from dataclasses import dataclass

import numpy as np

from mmicl.errors import UserError

# A box may stick out of its image by this share of the image's size, and is then clipped.
MAX_OVERHANG = 0.05


@dataclass(frozen=True)
class Convention:
    description: str
    columns: tuple[int, int, int, int] = (0, 1, 2, 3)
    shift: tuple[int, int, int, int] = (0, 0, 0, 0)
    sized: bool = False

    def to_xyxy(self, boxes: np.ndarray) -> np.ndarray:
        """As mmdet has them: x1 y1 x2 y2, from 0 to the image's width and height."""
        boxes = boxes[:, self.columns].astype(np.float32) + np.array(self.shift, np.float32)
        if self.sized:
            boxes[:, 2:] += boxes[:, :2]
        return boxes


CONVENTIONS = {
    "yxyx1": Convention("y1 x1 y2 x2, 1-based, inclusive", (1, 0, 3, 2), (-1, -1, 0, 0)),
    "xyxy0": Convention("x1 y1 x2 y2, 0-based, inclusive", shift=(0, 0, 1, 1)),
    "xyxy": Convention("x1 y1 x2 y2, 0-based"),
    "xyxy1": Convention("x1 y1 x2 y2, 1-based, inclusive", shift=(-1, -1, 0, 0)),
    "yxyx0": Convention("y1 x1 y2 x2, 0-based, inclusive", (1, 0, 3, 2), (0, 0, 1, 1)),
    "xywh": Convention("x y width height, 0-based", sized=True),
}


def _overhang(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """How many pixels the boxes stick out along x and y. A box that is inside out counts as sticking out."""
    beyond = np.maximum.reduce([-boxes[:, :2], boxes[:, 2:] - size, boxes[:, :2] - boxes[:, 2:]])
    return beyond.max(0, initial=0)


def _spans(boxes: np.ndarray, size: np.ndarray) -> bool:
    """Whether the boxes reach all four edges of the image exactly, as those of any grouping method do."""
    return len(boxes) > 0 and bool((boxes[:, :2].min(0) == 0).all() and (boxes[:, 2:].max(0) == size).all())


def convert_checked(
    raw: np.ndarray, convention: str, shape: tuple[int, int], *, trusted: bool, source: str
) -> np.ndarray:
    """Convert one image's boxes to x1 y1 x2 y2 and clip them, or stop if they do not fit the image.

    Args:
        raw: (R, 4) as in the file.
        convention: A key of ``CONVENTIONS``.
        shape: The image's height and width.
        trusted: The user named the convention, so a slight overhang is no reason to stop.
        source: The file and image, for the message.
    """
    size = np.array(shape[::-1], np.float32)
    boxes = CONVENTIONS[convention].to_xyxy(raw)
    overhang = _overhang(boxes, size)
    if overhang.any() or not (trusted or _spans(boxes, size)):
        readings = {name: other.to_xyxy(raw) for name, other in CONVENTIONS.items() if name != convention}
        fitting = [name for name, other in readings.items() if not _overhang(other, size).any()]
        exact = [name for name in fitting if _spans(readings[name], size)]
        if (
            (overhang > MAX_OVERHANG * size).any()
            or any(CONVENTIONS[name].shift[0] != CONVENTIONS[convention].shift[0] for name in exact)  # the origin
            or (fitting and overhang.max() >= 1 and not trusted)
        ):
            likely = next(iter(exact + fitting), None)
            remedy = (
                f"They fit as {CONVENTIONS[likely].description}: set convention='{likely}'."
                if likely
                else "No known convention fits: were they made for resized or other images?"
            )
            raise UserError(
                f"The boxes of {source} do not fit its {shape[1]}x{shape[0]} pixels when read as "
                f"{CONVENTIONS[convention].description}. {remedy}"
            )
    return boxes.clip(0, np.tile(size, 2))


def best_boxes(boxes: np.ndarray, scores: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The best ``limit`` distinct, non-empty boxes and their scores, best first. Ties keep their order."""
    order = np.argsort(-scores, kind="stable")
    order = order[(boxes[order, 2:] > boxes[order, :2]).all(1)]
    keep = order[np.sort(np.unique(boxes[order], axis=0, return_index=True)[1])[:limit]]
    return boxes[keep], scores[keep]
