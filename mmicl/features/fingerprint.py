"""A stand-in for pretrained weights that checkpoints leave out."""

import hashlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from mmicl.errors import UserError


class Fingerprint(nn.Module):
    """Holds the weights' hash, which cache keys then cover. Refuses a checkpoint that was trained on other weights.

    Checkpoints store the hash, so it must never change. It leaves out the tensors' names and order, which may differ
    between versions of a library.

    Args:
        source: Where the weights came from, for the message.
    """

    digest: Tensor

    def __init__(self, weights: Iterable[Tensor], source: str) -> None:
        super().__init__()
        self.source = source
        each = sorted(hashlib.sha256(values.detach().float().contiguous().numpy().data).digest() for values in weights)
        self.register_buffer("digest", torch.tensor(list(hashlib.sha256(b"".join(each)).digest())))

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        if state_dict.get(f"{prefix}digest", self.digest).tolist() != self.digest.tolist():
            raise UserError(
                f"The checkpoint was trained on other pretrained weights than {self.source}. Use the config that it "
                "was trained with."
            )
