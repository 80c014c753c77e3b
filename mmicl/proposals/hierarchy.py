"""Bottom-up merging of a feature map's cells into a tree of regions, compiled with numba.

Regions 0 .. n-1 are the cells in row-major order; each merge adds one region, so the last is the whole map.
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
def merge_regions(features: np.ndarray, size_power: float) -> tuple[np.ndarray, np.ndarray]:
    """Merge the two most similar neighbouring regions until one is left.

    Args:
        features: (H, W, D) float32.
        size_power: Exponent of Ward's size weight. 1 is Ward's method and gives regions of even size; less lets a
            small, distinct region outlast its large neighbours.

    Returns:
        The (n - 1, 2) regions joined by each merge, and (E, 2) every two regions that were neighbours at some time.
    """
    height, width, depth = features.shape
    n = height * width
    means = np.empty((2 * n - 1, depth), np.float32)
    means[:n] = features.reshape(n, depth)
    sizes = np.ones(2 * n - 1, np.float32)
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

    for cell in range(n):
        if cell % width:
            connect(cell - 1, cell)
        if cell >= width:
            connect(cell - width, cell)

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
def region_boxes(children: np.ndarray, width: int) -> np.ndarray:
    """The (2n - 1, 4) x1 y1 x2 y2 box of every region, in cells."""
    n = len(children) + 1
    boxes = np.empty((2 * n - 1, 4), np.float32)
    for cell in range(n):
        y, x = divmod(cell, width)
        boxes[cell, 0], boxes[cell, 1], boxes[cell, 2], boxes[cell, 3] = x, y, x + 1, y + 1
    for i in range(n - 1):
        a, b = children[i]
        for side in range(2):
            boxes[n + i, side] = min(boxes[a, side], boxes[b, side])
            boxes[n + i, side + 2] = max(boxes[a, side + 2], boxes[b, side + 2])
    return boxes
