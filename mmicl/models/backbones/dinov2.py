"""A frozen DINOv2."""

from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.compute import fast_dtype, has_onednn
from mmicl.errors import UserError
from mmicl.ops.attention import attend
from mmicl.ops.reduce import principal_directions
from mmicl.registry import MODELS

from ..fingerprint import Fingerprint
from .weights import load_weights

COLOUR_PIXELS = 4  # along each side of a patch
# From normalised red, green and blue to lightness, red - green and yellow - blue, on about Lab's scale / 100.
OPPONENT_COLOURS = ((0.07, 0.13, 0.03), (0.25, -0.25, 0.0), (0.1, 0.1, -0.2))


def _project(layer: nn.Linear, x: Tensor, *, gelu: bool = False) -> Tensor:
    """A linear layer. For float32 torch would call MKL, which takes twice as long as oneDNN on an AMD CPU."""
    if has_onednn(x.device.type):
        return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "gelu" if gelu else "none", [], "none")
    return F.gelu(layer(x)) if gelu else layer(x)


@MODELS.register_module()
class DINOv2(nn.Module):
    """A timm DINOv2, in bfloat16 where the hardware has it. It is never trained, and checkpoints leave it out.

    Gives three maps: the output tokens, which say what a patch is; one block's attention keys, which tell touching
    objects apart; and, four times as fine, the image's colours, which say where in a patch an edge lies.

    Args:
        arch: timm's name of the small, base or large architecture.
        weights: See :func:`load_weights`.
        key_block: Whose keys, counting from 1.
        key_channels: The keys are reduced to this many, see :func:`principal_directions`. Their axes differ from
            image to image, so only their cosines mean anything.
    """

    vit: Any

    def __init__(self, *, arch: str, weights: str, key_block: int, key_channels: int) -> None:
        super().__init__()
        with torch.device("meta"):
            vit = timm.models.model_entrypoint(arch)(dynamic_img_size=True)
        stored = load_weights(weights)
        try:
            vit.load_state_dict(stored, assign=True)
        except RuntimeError:
            raise UserError(f"The weights {weights} are not those of a {arch}. Correct `arch` or `weights`.") from None
        # Not a submodule, which keeps it out of checkpoints, optimisers and broadcasts.
        self.__dict__["vit"] = vit.requires_grad_(False).eval()
        self.fingerprint = Fingerprint(stored.values(), weights)
        self.key_block = key_block
        self.key_channels = key_channels

    def _apply(self, *args: Any, **kwargs: Any) -> "DINOv2":
        """Whenever the module moves, the ViT follows, in the precision that suits the device."""
        super()._apply(*args, **kwargs)
        device = self.fingerprint.digest.device
        self.vit.to(device, fast_dtype(device.type))
        return self

    @torch.no_grad()
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with torch.autocast(images.device.type, enabled=False):
            tokens, keys = zip(*map(self._forward_image, images.to(self.vit.pos_embed.dtype)))
            size = tokens[0].shape[0] * COLOUR_PIXELS, tokens[0].shape[1] * COLOUR_PIXELS
            colours = F.adaptive_avg_pool2d(images, size).permute(0, 2, 3, 1) @ images.new_tensor(OPPONENT_COLOURS).T
        return torch.stack(tokens).movedim(3, 1), torch.stack(keys).movedim(3, 1), colours.movedim(3, 1)

    def _forward_image(self, image: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.vit.patch_embed(image[None])
        x = self.vit._pos_embed(patches)[0]
        for number, block in enumerate(self.vit.blocks, 1):
            qkv = _project(block.attn.qkv, block.norm1(x)).view(len(x), 3, block.attn.num_heads, -1)
            if number == self.key_block:
                keys = qkv[:, 1].flatten(1)
            attended = attend(*qkv.permute(1, 2, 0, 3), scale=block.attn.scale)
            x = x.addcmul(block.ls1.gamma, _project(block.attn.proj, attended))
            x = x.addcmul(block.ls2.gamma, _project(block.mlp.fc2, _project(block.mlp.fc1, block.norm2(x), gelu=True)))
        first, grid = self.vit.num_prefix_tokens, patches.shape[1:3]
        keys = principal_directions(keys[first:], self.key_channels).to(x.dtype)
        return self.vit.norm(x[first:]).unflatten(0, grid), keys.unflatten(0, grid)
