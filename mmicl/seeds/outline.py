"""From a mask on the patch grid to a box whose edges follow the image's colours. Compiled with numba."""

import numba
import numpy as np

STRAY_SHARE = 0.001  # of the mask, on each side, may lie outside its box


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def snap_mask(mask: np.ndarray, colours: np.ndarray, radius: int, spread: float) -> np.ndarray:
    """Joint bilateral upsampling: a pixel near the mask's edge sides with the nearby pixels of like colour.

    Args:
        mask: (H, W) bool.
        colours: (3, k * H, k * W) float32.
        radius: How many pixels around one have a say.
        spread: The difference in colour at which their say has fallen to 0.3.

    Returns:
        (k * H, k * W) bool.
    """
    _, height, width = colours.shape
    k = height // len(mask)
    side = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            side[y, x] = 1 if mask[y // k, x // k] else -1
    snapped = side > 0
    by_colour, by_distance = np.float32(0.5 / spread**2), np.float32(1 / radius**2)
    for (row, column), _ in np.ndenumerate(mask):
        around = mask[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2]
        if around.all() or not around.any():
            continue
        for y in range(row * k, row * k + k):
            for x in range(column * k, column * k + k):
                vote = np.float32(0)
                for v in range(max(0, y - radius), min(height, y + radius + 1), 2):  # every second is enough
                    for u in range(max(0, x - radius), min(width, x + radius + 1), 2):
                        distance = np.float32(1) + by_distance * np.float32((y - v) ** 2 + (x - u) ** 2)
                        for c in range(3):
                            distance += by_colour * (colours[c, y, x] - colours[c, v, u]) ** 2
                        vote += side[v, u] / (distance * distance * distance)
                snapped[y, x] = vote > 0
    return snapped


def snapped_box(mask: np.ndarray, colours: np.ndarray, *, radius: int, spread: float) -> tuple[int, int, int, int]:
    """x1 y1 x2 y2, in pixels, of what :func:`snap_mask` makes of a mask that is not empty."""
    pixels = snap_mask(mask, colours, radius, spread)
    if not pixels.any():  # a few cells of their surroundings' colour
        pixels = np.kron(mask, np.ones((len(pixels) // len(mask),) * 2))
    edges = []
    for profile in (pixels.sum(0), pixels.sum(1)):
        running = profile.cumsum() / profile.sum()
        edges.append((running.searchsorted(STRAY_SHARE), running.searchsorted(1 - STRAY_SHARE) + 1))
    (left, right), (top, bottom) = edges
    return left, top, right, bottom
