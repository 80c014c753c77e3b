"""A disk cache of tensors computed from images."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmicl.errors import UserError
from mmicl.files import cache_root, remove_abandoned, write_atomically

# Raise this whenever a change to the code changes what is computed for the same settings.
CODE_VERSION = 3
UNREADABLE = (FileNotFoundError, NotADirectoryError, safetensors.SafetensorError)


def tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    """A hash of the names, shapes and values of some tensors."""
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def weights_digest(module: nn.Module) -> str:
    """A hash of a module's parameters and buffers."""
    return tensors_digest(dict(module.named_parameters()) | dict(module.named_buffers()))


class TensorCache:
    """One safetensors file for each key, in a folder named by the hash of ``recipe``.

    Args:
        kind: What the entries are; the name of a folder under the cache root.
        recipe: Everything apart from the key that decides an entry's content, such as weights and preprocessing.
    """

    def __init__(self, kind: str, recipe: Mapping[str, Any]) -> None:
        text = json.dumps([CODE_VERSION, recipe], sort_keys=True)
        self.folder = cache_root() / kind / hashlib.sha256(text.encode()).hexdigest()[:24]
        remove_abandoned(self.folder)

    def __contains__(self, key: str) -> bool:
        """Whether the entry is there and whole. Reads only its header."""
        with suppress(*UNREADABLE), safetensors.safe_open(self.folder / key, "numpy"):
            return True
        return False

    def get(self, key: str) -> dict[str, Tensor] | None:
        """An entry, or None if it is missing or cut short."""
        with suppress(*UNREADABLE):
            return safetensors.torch.load((self.folder / key).read_bytes())
        return None

    def put(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        content = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
        write_atomically(self.folder / key, content)

    def require_space(self, size: int) -> None:
        """Stop now if ``size`` more bytes will not fit."""
        existing = next(path for path in (self.folder, *self.folder.absolute().parents) if path.exists())
        free = shutil.disk_usage(existing).free
        if size > free:
            raise UserError(
                f"The cache in {self.folder} needs {size / 1e9:.1f} GB and the disk has {free / 1e9:.1f} GB free. "
                "Free some space, or set MMICL_CACHE to a folder on a larger disk."
            )
