"""Resizing and tiling, as tensor operations on sizes that are not known until the model runs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmicl.datasets import ResizeView
from mmicl.features.tiles import spans

AREA_FROM = 1.5  # as in ResizeView


def sides(values: Tensor) -> Tensor:
    """The first two sizes, which a trace then follows."""
    return torch._shape_as_tensor(values)[:2]


def _count_to(end: Tensor) -> Tensor:
    return torch.arange(end)  # type: ignore[call-overload]  # a trace would fix an int


def view_shape(image: Tensor, resize: ResizeView) -> Tensor:
    """The (2,) height and width of :meth:`ResizeView.size`."""
    shape, (long, short) = sides(image).double(), torch.tensor(resize.scales[0]).double()
    factor = (long / shape.max()).minimum(short / shape.min())
    return (shape * factor / resize.divisor).round().long().clamp(min=1) * resize.divisor


def resized_part(image: Tensor, shape: Tensor, parts: Sequence[Tensor]) -> Tensor:
    """Of (H, W, 3) bytes that are resized to ``shape``, the (3, h, w) floats in ``parts``, some rows and some columns.

    OpenCV's bilinear and area resizing both take the mean over a window: of one pixel, or of a whole step.
    """
    lengths, taps = sides(image), []
    steps = lengths.double() / shape
    windows = torch.where(steps[1] > AREA_FROM, steps, torch.ones_like(steps))
    for axis, places in enumerate(parts):
        starts = ((places.double() + 0.5) * steps[axis] - windows[axis] / 2)[:, None]
        lines = starts.floor() + _count_to(windows[axis].ceil().long() + 1)
        shares = ((lines + 1).minimum(starts + windows[axis]) - lines.maximum(starts)) / windows[axis]
        lines = lines.long().clamp(min=0).minimum(lengths[axis] - 1)
        image = image.narrow(axis, lines.min(), lines.max() + 1 - lines.min())  # type: ignore[call-overload]
        taps.append((lines - lines.min(), shares.float().relu()[:, None]))
    for lines, shares in taps:  # down, and then across
        image = (shares @ image.flatten(1)[lines].float()).view(lines.shape[0], -1, 3).transpose(0, 1)
    return image.permute(2, 0, 1).round()


class TileTables:
    """:func:`spans` for each length up to ``longest`` cells, for a graph to look up."""

    def __init__(self, longest: int, side: int) -> None:
        layouts = [spans(max(length, 1), side) for length in range(longest + 1)]
        self.counts = torch.tensor([len(each) for each in layouts])
        self.sides = torch.tensor([each[0].whole.stop for each in layouts])
        self.starts = pad_sequence([torch.tensor([span.whole.start for span in each]) for each in layouts], True)
        owners = (
            [n for n, span in enumerate(each) for _ in range(span.core.start, span.core.stop)] for each in layouts
        )
        self.owners = pad_sequence(list(map(torch.tensor, owners)), True)

    def pixels(self, grid: Tensor, number: Tensor, stride: int) -> list[Tensor]:
        """The rows and the columns of pixels in one tile of a map of ``grid`` rows and columns."""
        across = self.counts[grid[1]]
        return [
            self.starts[length][place] * stride + _count_to(self.sides[length] * stride)
            for length, place in zip(grid, (number // across, number % across))
        ]

    def join(self, tiles: Tensor, grid: Tensor) -> Tensor:
        """The (H, W, D) map from all its tiles' (n, h, w, D) maps."""
        down, across = (self.owners[length][:length] for length in grid)
        rows, columns = (_count_to(n) - self.starts[n][own] for n, own in zip(grid, (down, across)))
        return tiles[down[:, None] * self.counts[grid[1]] + across, rows[:, None], columns]
