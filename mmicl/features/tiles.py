"""Cut a large map into overlapping tiles."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

OVERLAP = 4  # cells that two neighbours share, at least


class Span(NamedTuple):
    """A tile along one axis."""

    whole: slice
    core: slice  # the cells that are nearer to its middle than to any other tile's

    @property
    def inner(self) -> slice:
        """The core, counted from the tile's start."""
        return slice(self.core.start - self.whole.start, self.core.stop - self.whole.start)


def spans(length: int, side: int) -> list[Span]:
    """As few tiles of at most ``side`` cells as cover a length, all equally long and as short as can be."""
    count = max(1, -(-(length - OVERLAP) // (side - OVERLAP)))
    side = -(-(length + (count - 1) * OVERLAP) // count)
    starts = [number * (length - side) // max(count - 1, 1) for number in range(count)]
    edges = [0, *((first + side + second) // 2 for first, second in zip(starts, starts[1:])), length]  # noqa: RUF007
    return [Span(slice(start, start + side), slice(*edges[i : i + 2])) for i, start in enumerate(starts)]


def tiles(rows: int, columns: int, side: int) -> Iterator[tuple[Span, Span]]:
    return product(spans(rows, side), spans(columns, side))
