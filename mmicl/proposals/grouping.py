"""Proposals by hierarchical and combinatorial grouping, the idea of MCG, on a backbone's feature maps."""

from collections.abc import Iterable

import numba
import numpy as np

from .hierarchy import merge_regions, region_boxes


def ranked_boxes(features: np.ndarray, size_power: float, pair_penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of one hierarchy's regions and of its pairs of neighbouring regions, and a rank for each.

    A region's rank is the number of regions in the coarsest partition that has it, so lower is better. A pair's is
    that of its first member to be merged, times ``pair_penalty``.
    """
    children, pairs = merge_regions(features, size_power)
    boxes = region_boxes(children, features.shape[1])
    ranks = np.ones(len(boxes), np.float32)
    ranks[children] = np.arange(len(children) + 1, 1, -1)[:, None]
    first, second = boxes[pairs[:, 0]], boxes[pairs[:, 1]]
    unions = np.hstack([np.minimum(first[:, :2], second[:, :2]), np.maximum(first[:, 2:], second[:, 2:])])
    return np.vstack([boxes, unions]), np.hstack([ranks, np.maximum(*ranks[pairs.T]) * np.float32(pair_penalty)])


@numba.njit(cache=True, fastmath=True, nogil=True)
def _first_distinct(boxes: np.ndarray, max_iou: float, limit: int) -> np.ndarray:
    """Greedy NMS on sorted boxes. Unlike a library's it stops at ``limit``, long before the end of the list."""
    x1, y1, x2, y2, area = np.empty((5, limit), np.float32)
    kept, count = np.empty(limit, np.int64), 0
    threshold, zero = np.float32(max_iou), np.float32(0)
    for i in range(len(boxes)):
        left, top, right, bottom = boxes[i]
        size, hits = (right - left) * (bottom - top), 0
        for j in range(count):
            overlap = max(zero, min(right, x2[j]) - max(left, x1[j])) * max(zero, min(bottom, y2[j]) - max(top, y1[j]))
            hits += overlap > threshold * (size + area[j] - overlap)
        if not hits:
            x1[count], y1[count], x2[count], y2[count], area[count], kept[count] = left, top, right, bottom, size, i
            count += 1
            if count == limit:
                break
    return kept[:count]


def group_regions(
    hierarchies: Iterable[tuple[np.ndarray, float]], *, pair_penalty: float, max_iou: float, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best distinct boxes of several hierarchies.

    Args:
        hierarchies: For each, the arguments of :func:`merge_regions`.
        pair_penalty: See :func:`ranked_boxes`.
        max_iou: A box that overlaps a better one by more is dropped.
        limit: At most this many.

    Returns:
        (R, 4) boxes in cells and (R,) scores between 0 and 1, best first.
    """
    boxes, ranks = map(np.concatenate, zip(*(ranked_boxes(*each, pair_penalty) for each in hierarchies)))
    order = np.argsort(ranks, kind="stable")
    order = order[_first_distinct(boxes[order], max_iou, limit)]
    return boxes[order], 1 / ranks[order]
