"""Pretrained weights from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
from huggingface_hub import hf_hub_download
from torch import Tensor

from mmicl.errors import UserError


@contextmanager
def _naming_weights(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub's client passes on those of its HTTP library
        raise UserError(
            f"Cannot get the pretrained weights {source}: {str(error).partition(chr(10))[0]}\nThe first run needs to "
            "reach huggingface.co. Without that, point the config at a copy of model.safetensors."
        ) from error


def load_weights(source: str) -> dict[str, Tensor]:
    """Read ``owner/name@commit`` from the Hub, or a local ``.safetensors`` file.

    With the commit named, the download is kept and never needs the network again.
    """
    repo, _, revision = source.partition("@")
    with _naming_weights(source):
        if source.endswith(".safetensors"):
            return safetensors.torch.load_file(Path(source).expanduser())
        return safetensors.torch.load_file(hf_hub_download(repo, "model.safetensors", revision=revision or None))


def pinned_weights(pretrained_cfg: dict) -> str:
    """``owner/name@commit`` of a timm model's newest weights, which this downloads."""
    if not (repo := pretrained_cfg.get("hf_hub_id")):
        raise UserError(f"timm has no pretrained weights for {pretrained_cfg['architecture']}.")
    with _naming_weights(repo):
        return f"{repo}@{Path(hf_hub_download(repo, 'model.safetensors')).parent.name}"
