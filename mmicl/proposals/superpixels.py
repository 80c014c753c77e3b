"""Small regions of even colour, which put box edges below a ViT's patch grid. Compiled with numba."""

from typing import NamedTuple

import numba
import numpy as np

ROUNDS = 2
COMPACTNESS = 0.12  # the difference in colour that counts as much as a distance of one step


class Superpixels(NamedTuple):
    """n regions that cover a colour map. Lengths are in its pixels."""

    centres: np.ndarray  # (n, 2) x and y
    colours: np.ndarray  # (n, 3)
    areas: np.ndarray  # (n,)
    boxes: np.ndarray  # (n, 4)
    neighbours: np.ndarray  # (E, 2), each pair once


@numba.njit(cache=True, fastmath=True, nogil=True)
def _describe(points: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each label's mean point, area and box."""
    means, areas = np.zeros((count, 5), np.float32), np.zeros(count, np.float32)
    boxes = np.zeros((count, 4), np.float32)
    boxes[:, :2] = labels.size
    for (y, x), i in np.ndenumerate(labels):
        areas[i] += 1
        for d in range(5):
            means[i, d] += (points[y, x, d] - means[i, d]) / areas[i]
        boxes[i, 0], boxes[i, 1] = min(boxes[i, 0], x), min(boxes[i, 1], y)
        boxes[i, 2], boxes[i, 3] = max(boxes[i, 2], x + 1), max(boxes[i, 3], y + 1)
    return means, areas, boxes


@numba.njit(cache=True, fastmath=True, nogil=True)
def _assign(points: np.ndarray, labels: np.ndarray, means: np.ndarray, areas: np.ndarray, step: float) -> None:
    """Give each pixel to the most similar of the centres within a step of it."""
    height, width = labels.shape
    nearest = np.full((height, width), 1e9, np.float32)
    weights = np.ones(5, np.float32)
    weights[:2] = (COMPACTNESS / step) ** 2
    for i in np.flatnonzero(areas):
        for y in range(max(0, int(means[i, 1] - step + 0.5)), min(height, int(means[i, 1] + step + 0.5))):
            for x in range(max(0, int(means[i, 0] - step + 0.5)), min(width, int(means[i, 0] + step + 0.5))):
                distance = np.float32(0)
                for d in range(5):
                    distance += weights[d] * (points[y, x, d] - means[i, d]) ** 2
                if distance < nearest[y, x]:
                    nearest[y, x], labels[y, x] = distance, i


def superpixels(colours: np.ndarray, step: float) -> Superpixels:
    """SLIC (Achanta et al.) on (H, W, 3) colours, starting from squares whose side is ``step``."""
    height, width, _ = colours.shape
    y, x = np.indices((height, width))
    points = np.dstack([x + 0.5, y + 0.5, colours]).astype(np.float32)
    rows, columns = (max(1, round(side / step)) for side in (height, width))
    labels = y * rows // height * columns + x * columns // width
    for _ in range(ROUNDS):
        _assign(points, labels, *_describe(points, labels, rows * columns)[:2], step)
    means, areas, boxes = _describe(points, labels, rows * columns)

    used, count = areas > 0, np.count_nonzero(areas)
    labels = (used.cumsum() - 1)[labels]
    first, second = np.r_[labels[1:].ravel(), labels[:, 1:].ravel()], np.r_[labels[:-1].ravel(), labels[:, :-1].ravel()]
    pairs = np.unique((np.minimum(first, second) * count + np.maximum(first, second))[first != second])
    return Superpixels(means[used, :2], means[used, 2:], areas[used], boxes[used], np.stack(divmod(pairs, count), 1))
