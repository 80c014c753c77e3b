"""A frozen vision transformer."""

from collections.abc import Collection
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.layers import Mlp
from timm.models.vision_transformer import Attention, Block, VisionTransformer
from torch import Tensor, nn

from mmicl.compute import fast_dtype, no_autocast
from mmicl.errors import UserError
from mmicl.features.fingerprint import Fingerprint
from mmicl.features.tiles import tiles
from mmicl.ops.attention import attend
from mmicl.ops.linear import frozen_linear
from mmicl.ops.reduce import principal_directions
from mmicl.ops.replay import Replay
from mmicl.registry import MODELS

from .weights import load_weights

COLOUR_PIXELS = 4  # along each side of a patch
# From normalised red, green and blue to lightness, red - green and yellow - blue, on about Lab's scale / 100.
OPPONENT_COLOURS = ((0.07, 0.13, 0.03), (0.25, -0.25, 0.0), (0.1, 0.1, -0.2))
ATTENDING_BLOCKS = 3  # the last block alone overlooks defects and other odd patches
KEY_DEPTH = 0.75  # of DINOv2-S's blocks 8 to 12, the keys of the ninth give the highest recall by 5 points


def empty_vit(arch: str) -> VisionTransformer:
    """timm's model of this name, with no weights. Refuses any but a plain ViT, whose blocks :class:`ViT` can run."""
    if not timm.is_model(arch):
        raise UserError(f"timm has no model {arch}.")
    try:
        with torch.device("meta"):
            vit = timm.create_model(arch, dynamic_img_size=True, num_classes=0)
    except (TypeError, RuntimeError) as error:
        raise UserError(f"{arch} is not a plain ViT of timm's: {error}.") from None
    plain = type(vit) is VisionTransformer and isinstance(vit.patch_embed, timm.layers.PatchEmbed)
    if not plain or any(type(block) is not Block or type(block.attn) is not Attention for block in vit.blocks):
        raise UserError(f"{arch} is not a plain ViT of timm's.")
    return vit


def _add(x: Tensor, layer_scale: Any, branch: Tensor) -> Tensor:
    return x + branch if isinstance(layer_scale, nn.Identity) else x.addcmul(layer_scale.gamma, branch)


def _block(block: Block, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A block's output for (n, D) tokens, its queries and its keys. timm's own pass is slower, and hides those."""
    attention, mlp = block.attn, block.mlp
    queries, keys, values = (
        frozen_linear(attention.qkv, block.norm1(x)).unflatten(1, (3, attention.num_heads, -1)).unbind(1)
    )
    heads = (each.transpose(0, 1) for each in (attention.q_norm(queries), attention.k_norm(keys), values))
    x = _add(x, block.ls1, frozen_linear(attention.proj, attention.norm(attend(*heads, scale=attention.scale))))
    if type(mlp) is Mlp and isinstance(mlp.act, nn.GELU | timm.layers.GELU):
        hidden = mlp.norm(frozen_linear(mlp.fc1, block.norm2(x), gelu=True))
        return _add(x, block.ls2, frozen_linear(mlp.fc2, hidden)), queries, keys
    return _add(x, block.ls2, mlp(block.norm2(x))), queries, keys


@MODELS.register_module(name=["ViT", "DINOv2"])  # format 1 has the second name
class ViT(nn.Module):
    """A plain timm ViT, in bfloat16 where the hardware has it. It is never trained, and checkpoints leave it out.

    Args:
        arch: timm's name of the architecture.
        weights: See :func:`load_weights`.
        key_channels: The keys are reduced to this many, see :func:`principal_directions`. Their axes differ from
            image to image, so only their cosines mean anything.
        key_block: Whose keys, counting from 1, if not those at ``KEY_DEPTH``.
        tile: A larger image is seen in overlapping tiles of at most so many patches a side, whose maps are joined.
            Time then grows with the pixels, and not with their square.
    """

    vit: Any

    def __init__(
        self, *, arch: str, weights: str, key_channels: int, key_block: int | None = None, tile: int | None = None
    ) -> None:
        super().__init__()
        vit, stored = empty_vit(arch), load_weights(weights)
        try:
            vit.load_state_dict({name: stored[name].float() for name in vit.state_dict()}, assign=True)
        except (RuntimeError, KeyError):
            raise UserError(f"The weights {weights} are not those of a {arch}. Correct `arch` or `weights`.") from None
        # Not a submodule, which keeps it out of checkpoints, optimisers and broadcasts.
        self.__dict__["vit"] = vit.requires_grad_(False).eval()
        self.fingerprint = Fingerprint(stored.values(), weights)
        self.width, self.stride = vit.embed_dim, vit.patch_embed.patch_size[0]
        self.key_block = key_block or round(KEY_DEPTH * len(vit.blocks))
        self.key_channels = key_channels
        self.tile = tile
        self._replay = Replay()

    def _apply(self, *args: Any, **kwargs: Any) -> "ViT":
        """Whenever the module moves, the ViT follows, in the precision that suits the device."""
        super()._apply(*args, **kwargs)
        device = self.fingerprint.digest.device
        self.vit.to(device, fast_dtype(device.type))
        self._replay = Replay()  # a graph holds the addresses of the weights
        return self

    def _tile_maps(self, image: Tensor, names: Collection[str]) -> dict[str, Tensor]:
        """(H, W, D) maps of an image that is seen at once."""
        patches = self.vit.patch_embed(image.to(self.vit.patch_embed.proj.weight.dtype))
        x, first = self.vit.norm_pre(self.vit._pos_embed(patches))[0], self.vit.num_prefix_tokens
        maps = {}
        for number, block in enumerate(self.vit.blocks, 1):
            x, queries, keys = _block(block, x)
            if number == self.key_block:
                maps["keys"] = keys[first:].flatten(1)
            if "attention" in names and number > len(self.vit.blocks) - ATTENDING_BLOCKS:
                query = block.attn.q_norm(queries[0] if self.vit.has_class_token else queries.mean(0))
                shares = (block.attn.scale * (block.attn.k_norm(keys[first:]) * query).float().sum(2)).softmax(0)
                maps["attention"] = maps.get("attention", 0) + shares.mean(1, True) * len(shares) / ATTENDING_BLOCKS
        maps["tokens"] = self.vit.norm(x[first:])
        return {name: maps[name].unflatten(0, patches.shape[1:3]) for name in names}

    @torch.no_grad()
    def _maps(self, image: Tensor, names: Collection[str]) -> dict[str, Tensor]:
        if image.shape[2] % self.stride or image.shape[3] % self.stride:
            raise UserError(
                f"This backbone's patches are {self.stride} pixels wide. Set the pipeline's `divisor` to that."
            )
        grid, maps = (image.shape[2] // self.stride, image.shape[3] // self.stride), dict[str, Tensor]()
        with no_autocast(image.device):
            if not self.tile:
                return self._replay(self._tile_maps, image, names=tuple(names))
            for rows, columns in tiles(*grid, self.tile):
                ys, xs = (
                    slice(each.whole.start * self.stride, each.whole.stop * self.stride) for each in (rows, columns)
                )
                for name, cells in self._replay(self._tile_maps, image[..., ys, xs], names=tuple(names)).items():
                    if name not in maps:
                        maps[name] = cells.new_empty(*grid, cells.shape[2])
                    maps[name][rows.core, columns.core] = cells[rows.inner, columns.inner]
        return maps

    def attention(self, image: Tensor) -> Tensor:
        """(H, W): how much the class token attends to each patch in the last blocks. The mean is 1."""
        return self._maps(image, ["attention"])["attention"][..., 0]

    def named_maps(self, image: Tensor, *, aids: bool) -> dict[str, Tensor]:
        """The output ``tokens`` of a (1, 3, H, W) image, which say what a patch is.

        With ``aids`` also one block's attention ``keys``, which tell touching objects apart, and, four times as fine,
        the image's ``colours``, which say where in a patch an edge lies.
        """
        maps = self._maps(image, ["tokens", "keys"] if aids else ["tokens"])
        if aids:
            with no_autocast(image.device):
                keys, grid = maps["keys"], maps["keys"].shape[:2]
                maps["keys"] = principal_directions(keys.flatten(0, 1), self.key_channels).to(keys).unflatten(0, grid)
                pixels = F.adaptive_avg_pool2d(image[0], (grid[0] * COLOUR_PIXELS, grid[1] * COLOUR_PIXELS))
                maps["colours"] = pixels.movedim(0, 2) @ image.new_tensor(OPPONENT_COLOURS).T
        return {name: cells.movedim(2, 0)[None] for name, cells in maps.items()}

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """The tokens, as mmdet's backbones give their maps."""
        return (torch.cat([self.named_maps(image[None], aids=False)["tokens"] for image in images]),)
