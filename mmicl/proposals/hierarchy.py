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
    merged_into = np.arange(2 * n - 1)  # itself, while a region lasts
    seen_by = np.full(2 * n - 1, -1)

    # Row r of this table, from starts[r], has the neighbours that region r was born with.
    starts = np.zeros(2 * n, np.int64)
    starts[1 : n + 1] = np.bincount(touching.ravel(), minlength=n).cumsum()
    others, costs = [0] * starts[n], [0.0] * starts[n]
    pairs, ends = [(0, 0)][:0], starts[:n].copy()
    for i in range(len(touching)):
        a, b = touching[i, 0], touching[i, 1]
        pairs.append((a, b))
        others[ends[a]], others[ends[b]] = b, a
        costs[ends[a]] = costs[ends[b]] = _merge_cost(means, sizes, a, b, size_power)
        ends[a] += 1
        ends[b] += 1

    # The heap holds only the cheapest merge of each row, which keeps it short.
    heap = [(0.0, 0, 0)][:0]

    def offer(region: int) -> None:
        best = -1
        for i in range(starts[region], starts[region + 1]):
            if merged_into[others[i]] == others[i] and (best < 0 or costs[i] < costs[best]):
                best = i
        if best >= 0:
            heapq.heappush(heap, (costs[best], others[best], region))

    for leaf in range(n):
        offer(leaf)
    children = np.empty((n - 1, 2), np.int64)
    for new in range(n, 2 * n - 1):
        _, a, b = heapq.heappop(heap)
        while merged_into[a] != a or merged_into[b] != b:
            if merged_into[b] == b:
                offer(b)
            _, a, b = heapq.heappop(heap)
        children[new - n, 0], children[new - n, 1] = a, b
        merged_into[a] = merged_into[b] = seen_by[new] = new
        sizes[new] = sizes[a] + sizes[b]
        share = sizes[a] / sizes[new]
        for d in range(depth):
            means[new, d] = means[b, d] + share * (means[a, d] - means[b, d])
        for child in (a, b):
            for i in range(starts[child], starts[child + 1]):
                other = others[i]
                while merged_into[other] != other:
                    merged_into[other] = merged_into[merged_into[other]]
                    other = merged_into[other]
                if seen_by[other] != new:
                    seen_by[other] = new
                    pairs.append((other, new))
                    others.append(other)
                    costs.append(_merge_cost(means, sizes, other, new, size_power))
        starts[new + 1] = len(others)
        offer(new)

    neighbours = np.empty((len(pairs), 2), np.int64)
    for i, pair in enumerate(pairs):
        neighbours[i, 0], neighbours[i, 1] = pair
    return children, neighbours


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
