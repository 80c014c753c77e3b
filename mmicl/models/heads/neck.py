"""The default recipe's neck."""

from collections.abc import Sequence

from torch import Tensor, nn

from mmicl.registry import MODELS


@MODELS.register_module()
class LinearNeck(nn.Linear):
    """Projects each cell of the backbone's first map to fewer channels, which makes RoI pooling cheap."""

    def __init__(self, *, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor]:  # type: ignore[override]
        return (super().forward(maps[0].permute(0, 2, 3, 1)).permute(0, 3, 1, 2),)
