"""Split the cells of one class into instances, compiled with numba."""

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, nogil=True)
def split_instances(affinity: np.ndarray, max_cut: float) -> np.ndarray:
    """Merge the two groups with the largest normalised cut between them, until none is above ``max_cut``.

    The normalised cut (Shi and Malik) of groups A and B is ``cut(A, B) / vol(A) + cut(A, B) / vol(B)``. Unlike
    connected components, this parts objects that touch and joins the pieces of an occluded one.

    Args:
        affinity: (n, n) symmetric and positive, float32. It is overwritten.
        max_cut: Smaller gives fewer, larger groups.

    Returns:
        (n,) for each cell, the number of one cell of its group.
    """
    n = len(affinity)
    volume = affinity.sum(1)
    inverse = 1 / volume
    alive = np.ones(n, np.float32)
    group = np.arange(n)
    best, partner = np.zeros(n, np.float32), np.zeros(n, np.int64)

    def find_partner(a: int) -> None:
        top, other = np.float32(0), a
        for b in range(n):
            cut = affinity[a, b] * alive[b] * (inverse[a] + inverse[b])
            if cut > top:
                top, other = cut, b
        best[a], partner[a] = top, other

    np.fill_diagonal(affinity, 0)
    for a in range(n):
        find_partner(a)
    for _ in range(n - 1):
        a = int(np.argmax(best))
        if best[a] <= max_cut:
            break
        b = partner[a]
        alive[b] = best[b] = 0
        volume[a] += volume[b]
        inverse[a] = 1 / volume[a]
        for c in range(n):
            affinity[c, a] = affinity[a, c] = 0 if c == a else affinity[a, c] + affinity[b, c]
            if group[c] == b:
                group[c] = a
        # A cut to the merged group that has grown is in that group's own row, so other rows can stay as they are.
        for c in range(n):
            if alive[c] and (c == a or partner[c] == a or partner[c] == b):
                find_partner(c)
    return group
