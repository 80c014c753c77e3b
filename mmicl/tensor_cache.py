"""A disk cache of tensors computed from images."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from mmicl.cache import announce_run, cache_root, mark_used
from mmicl.files import remove_abandoned, write_atomically

# Raise this whenever a change to the code changes what is computed for the same settings.
CODE_VERSION = 4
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
        kind: What the entries are; one of ``mmicl.cache.KINDS``.
        recipe: Everything apart from the key that decides an entry's content, such as weights and preprocessing.
    """

    def __init__(self, kind: str, recipe: Mapping[str, Any]) -> None:
        text = json.dumps([CODE_VERSION, recipe], sort_keys=True)
        self.folder = cache_root() / kind / hashlib.sha256(text.encode()).hexdigest()[:24]
        announce_run(cache_root())
        remove_abandoned(self.folder)

    @staticmethod
    def key(value: object) -> str:
        """A key for anything that JSON can hold."""
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    def __contains__(self, key: str) -> bool:
        """Whether the entry is there and whole. Reads only its header."""
        with suppress(*UNREADABLE), safetensors.safe_open(self.folder / key, "numpy"):
            mark_used(self.folder / key)
            return True
        return False

    def get(self, key: str, without: Sequence[str] = ()) -> dict[str, Tensor] | None:
        """An entry, or None if it is missing or cut short."""
        with suppress(*UNREADABLE), safetensors.safe_open(self.folder / key, "pt") as entry:
            mark_used(self.folder / key)
            return {name: entry.get_tensor(name) for name in entry.keys() if name not in without}  # noqa: SIM118
        return None

    def put(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        content = safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
        write_atomically(self.folder / key, content)
