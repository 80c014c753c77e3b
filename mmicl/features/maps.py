"""The record of the first stage."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .views import View

# Maps that help to find seeds and proposals. The heads never see them.
AIDS = ("keys", "colours")
MIRRORED_DIMS = {"horizontal": (-1,), "vertical": (-2,), "diagonal": (-2, -1)}


@dataclass(frozen=True)
class Features:
    """A backbone's (1, D, H, W) maps of one view, by name: a ViT's ``tokens`` and ``AIDS``, or ``level0`` and so on."""

    maps: dict[str, Tensor]
    view: View

    @property
    def levels(self) -> list[Tensor]:
        """The maps that the heads see, finest first."""
        return [values for name, values in self.maps.items() if name not in AIDS]

    def stride(self, name: str) -> float:
        """The view's pixels for each cell of a map."""
        return self.view.shape[1] / self.maps[name].shape[3]

    def cells(self, name: str) -> Tensor:
        """A map as (H, W, D)."""
        return self.maps[name][0].movedim(0, 2)

    def flip(self, direction: str) -> "Features":
        """Mirror the maps of a view that is not flipped."""
        maps = {name: values.flip(MIRRORED_DIMS[direction]) for name, values in self.maps.items()}
        return Features(maps, replace(self.view, flip=direction))

    def crop(self, rows: slice, columns: slice) -> "Features":
        """The part of a view that is not flipped in these cells of the finest level."""
        finest = self.levels[0].shape[3]
        maps = {}
        for name, values in self.maps.items():
            ratio = values.shape[3] / finest
            ys, xs = (slice(round(each.start * ratio), round(each.stop * ratio)) for each in (rows, columns))
            maps[name] = values[..., ys, xs]
        stride, view = self.view.shape[1] // finest, self.view
        x, y = (old + each.start * stride / scale for old, each, scale in zip(view.offset, (columns, rows), view.scale))
        height, width = ((each.stop - each.start) * stride for each in (rows, columns))
        return Features(maps, replace(view, shape=(height, width), offset=(x, y)))

    def to(self, device: torch.device) -> "Features":
        return Features({name: values.to(device) for name, values in self.maps.items()}, self.view)
