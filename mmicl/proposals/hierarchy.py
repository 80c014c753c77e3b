"""Bottom-up merging of neighbouring regions into a tree, compiled with numba.

Regions 0 .. n-1 are the leaves; each merge adds one region, so the last is the whole image.
"""

import heapq

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, nogil=True)
def _merge_cost(means: np.ndarray, sizes: np.ndarray, a: int, b: int, size_power: float) -> float:
    distance = np.float32(0)
    for d in range(means.shape[1]):
        step = means[a, d] - means[b, d]
        distance += step * step
    return distance * (sizes[a] * sizes[b] / (sizes[a] + sizes[b])) ** size_power


@numba.njit(cache=True, fastmath=True, nogil=True)
def merge_regions(
    features: np.ndarray, areas: np.ndarray, touching: np.ndarray, size_power: float
) -> tuple[np.ndarray, np.ndarray]:
    """Merge the two most similar neighbouring regions until one is left.

    Args:
        features: (n, D) float32, of the leaves.
        areas: (n,).
        touching: (E, 2) pairs of leaves, which must connect them all.
        size_power: Exponent of Ward's size weight. 1 is Ward's method and gives regions of even size; less lets a
            small, distinct region outlast its large neighbours.

    Returns:
        The (n - 1, 2) regions joined by each merge, and every two regions that were neighbours at some time.
    """
    n, depth = features.shape
    means, sizes = np.empty((2 * n - 1, depth), np.float32), np.empty(2 * n - 1, np.float32)
    means[:n], sizes[:n] = features, areas
    alive = np.ones(2 * n - 1, np.bool_)
    seen_by = np.full(2 * n - 1, -1)
    neighbours = [[0][:0] for _ in range(2 * n - 1)]
    heap = [(0.0, 0, 0)][:0]
    edges = [(0, 0)][:0]

    def connect(a: int, b: int) -> None:
        neighbours[a].append(b)
        neighbours[b].append(a)
        edges.append((a, b))
        heapq.heappush(heap, (_merge_cost(means, sizes, a, b, size_power), a, b))

    for i in range(len(touching)):
        connect(touching[i, 0], touching[i, 1])

    children = np.empty((n - 1, 2), np.int64)
    for new in range(n, 2 * n - 1):
        _, a, b = heapq.heappop(heap)
        while not (alive[a] and alive[b]):
            _, a, b = heapq.heappop(heap)
        children[new - n, 0], children[new - n, 1] = a, b
        alive[a] = alive[b] = False
        sizes[new] = sizes[a] + sizes[b]
        share = sizes[a] / sizes[new]
        for d in range(depth):
            means[new, d] = means[b, d] + share * (means[a, d] - means[b, d])
        for other in neighbours[a] + neighbours[b]:
            if alive[other] and seen_by[other] != new:
                seen_by[other] = new
                connect(other, new)

    pairs = np.empty((len(edges), 2), np.int64)
    for i, edge in enumerate(edges):
        pairs[i, 0], pairs[i, 1] = edge
    return children, pairs


@numba.njit(cache=True, nogil=True)
def region_boxes(children: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """The (2n - 1, 4) x1 y1 x2 y2 box of every region, from those of the leaves."""
    n = len(leaves)
    boxes = np.empty((2 * n - 1, 4), np.float32)
    boxes[:n] = leaves
    for i in range(n - 1):
        a, b = children[i]
        for side in range(2):
            boxes[n + i, side] = min(boxes[a, side], boxes[b, side])
            boxes[n + i, side + 2] = max(boxes[a, side + 2], boxes[b, side + 2])
    return boxes
