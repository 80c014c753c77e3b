"""Proposals by hierarchical and combinatorial grouping, the idea of MCG, on a backbone's features."""

from collections.abc import Iterable

import numba
import numpy as np

from .hierarchy import merge_regions, region_boxes
from .superpixels import Superpixels

SURPLUS = 2  # this many times the wanted boxes are collected before their votes are counted


def ranked_boxes(
    leaves: Superpixels, features: np.ndarray, size_power: float, pair_penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of one hierarchy's regions and of its pairs of neighbouring regions, and a rank for each.

    A region's rank is the number of regions in the coarsest partition that has it, so lower is better. A pair's is
    that of its first member to be merged, times ``pair_penalty``.
    """
    children, pairs = merge_regions(features, leaves.areas, leaves.neighbours, size_power)
    boxes = region_boxes(children, leaves.boxes)
    ranks = np.ones(len(boxes), np.float32)
    ranks[children] = np.arange(len(children) + 1, 1, -1)[:, None]
    first, second = boxes.take(pairs.T, 0)
    unions = np.hstack([np.minimum(first[:, :2], second[:, :2]), np.maximum(first[:, 2:], second[:, 2:])])
    return np.vstack([boxes, unions]), np.hstack([ranks, np.maximum(*ranks[pairs.T]) * np.float32(pair_penalty)])


@numba.njit(cache=True, nogil=True)
def _first_largest(values: np.ndarray) -> int:
    """``argmax`` of float32 that are not negative. They sort as their bits do, and integer loops vectorise."""
    bits, largest, first = values.view(np.int32), np.int32(0), np.int32(len(values))
    for i in range(len(bits)):
        largest = max(largest, bits[i])
    for i in range(len(bits)):
        first = min(first, np.int32(i) if bits[i] == largest else np.int32(len(bits)))
    return int(first)


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def cluster_boxes(boxes: np.ndarray, max_iou: float, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Greedy NMS on sorted boxes, in which a suppressed box votes for the kept one that it overlaps most.

    Unlike a library's it stops at ``limit``, long before the end of the list.

    Returns:
        For each kept box: its index, the number of its voters, itself included, and their mean box.
    """
    table = np.empty((6, limit), np.float32)  # unpacking would hide from numba that its rows are contiguous
    x1, y1, x2, y2, area, iou = table[0], table[1], table[2], table[3], table[4], table[5]
    kept, votes, sums = np.empty(limit, np.int64), np.zeros(limit, np.float32), np.zeros((limit, 4), np.float32)
    threshold, zero, count = np.float32(max_iou), np.float32(0), 0
    for i in range(len(boxes)):
        left, top, right, bottom = boxes[i]
        size, hits = (right - left) * (bottom - top), 0
        for j in range(count):
            overlap = max(zero, min(right, x2[j]) - max(left, x1[j])) * max(zero, min(bottom, y2[j]) - max(top, y1[j]))
            iou[j] = overlap / (size + area[j] - overlap)
            hits += iou[j] > threshold
        chosen = _first_largest(iou[:count]) if hits else count
        votes[chosen] += 1
        for side in range(4):
            sums[chosen, side] += boxes[i, side]
        if not hits:
            x1[count], y1[count], x2[count], y2[count], area[count], kept[count] = left, top, right, bottom, size, i
            count += 1
            if count == limit:
                break
    return kept[:count], votes[:count], sums[:count] / votes[:count, None]


def group_regions(
    leaves: Superpixels,
    hierarchies: Iterable[tuple[np.ndarray, float]],
    *,
    pair_penalty: float,
    slender_penalty: float,
    max_iou: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The best distinct boxes of several hierarchies. A box that many regions agree on moves up.

    Args:
        leaves: What is merged.
        hierarchies: For each, the leaves' features and a ``size_power``, see :func:`merge_regions`.
        pair_penalty: See :func:`ranked_boxes`.
        slender_penalty: A rank is multiplied by exp(this * log(width / height) ** 2).
        max_iou: A box that overlaps a better one by more is averaged into it.
        limit: At most this many.

    Returns:
        (R, 4) boxes and (R,) scores between 0 and 1, best first.
    """
    boxes, ranks = map(np.concatenate, zip(*(ranked_boxes(leaves, *each, pair_penalty) for each in hierarchies)))
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    ranks *= np.exp(slender_penalty * np.log(width / height) ** 2)
    order = np.argsort(ranks)
    kept, votes, boxes = cluster_boxes(boxes.take(order, 0), max_iou, SURPLUS * limit)
    ranks = ranks[order[kept]] / votes
    best = np.argsort(ranks, kind="stable")[:limit]
    return boxes[best], 1 / (1 + ranks[best])
