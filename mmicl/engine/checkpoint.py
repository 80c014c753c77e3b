"""The checkpoint format: mmengine's, as plain data that torch's safe loading accepts."""

import os
import pickle
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, Runner
from torch import nn

from mmicl.errors import UserError, bullet_list
from mmicl.io.text import fold
from mmicl.models.migration import current_weights, drop_retired_optimizer_state
from mmicl.registry import HOOKS
from mmicl.tensor_cache import tensors_digest

from .hooks import bare_model

FORMAT_VERSION = 2
FORCE_SAFE = dict(TORCH_FORCE_WEIGHTS_ONLY_LOAD="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="0")


def plain(value: Any) -> Any:
    """The same data in built-in containers and scalars. Tensors stay."""
    if isinstance(value, Counter):  # a scheduler's milestones
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def safe_loading() -> AbstractContextManager:
    """Make mmengine load plain data only. Left alone, it loads a URL unsafely, and its fork so retries whatever safe
    loading refuses. It passes no argument on to torch, which leaves the environment."""
    return patch.dict(os.environ, FORCE_SAFE)


@contextmanager
def refusing_code(what: str | Path) -> Iterator[None]:
    """Say what safe loading refused, without torch's advice to turn it off."""
    try:
        yield
    except pickle.UnpicklingError:
        raise UserError(f"{what} is not a checkpoint of plain data. It was not loaded: that could run code.") from None


@contextmanager
def reading_checkpoint(path: str | Path) -> Iterator[None]:
    """A short error for a file that is missing, damaged or unsafe."""
    try:
        with refusing_code(path):
            yield
    except FileNotFoundError as error:
        raise UserError(f"There is no checkpoint at {path}. Correct the path.") from error
    except (OSError, EOFError, RuntimeError) as error:
        raise UserError(f"Cannot load the checkpoint {path}: {error}. If it is damaged, use another copy.") from error


def check_intact(checkpoint: Any) -> None:
    """Stop unless this is a checkpoint that we can read, whose weights match any hash that it holds."""
    if not isinstance(checkpoint, dict) or "state_dict" not in checkpoint:
        raise UserError("The file is not a checkpoint of mmicl or mmengine: it has no `state_dict`.")
    meta = checkpoint.get("meta", {})
    if (version := meta.get("mmicl_format", FORMAT_VERSION)) > FORMAT_VERSION:
        raise UserError(f"The checkpoint has format {version}, from a newer mmicl. Upgrade mmicl to open it.")
    if "weights_sha256" in meta and meta["weights_sha256"] != tensors_digest(checkpoint["state_dict"]):
        raise UserError("The checkpoint is damaged: its weights do not match their hash. Use another copy.")


def check_fit(checkpoint: dict, model: nn.Module) -> None:
    """Stop unless the checkpoint holds exactly this model's weights. mmengine would warn, and keep random ones."""
    stored = {name: tuple(value.shape) for name, value in current_weights(checkpoint["state_dict"]).items()}
    wanted = {name: tuple(value.shape) for name, value in model.state_dict().items()}
    problems = [
        f"{name}: {stored.get(name, 'none')} in the checkpoint, {wanted.get(name, 'none')} in the model"
        for name in sorted(stored.keys() | wanted.keys())
        if stored.get(name) != wanted.get(name)
    ]
    if problems:
        raise UserError(
            "The weights do not fit the config. Use the one they were trained with." + bullet_list(problems, 5)
        )


def _check_classes(checkpoint: dict, metainfo: Mapping) -> None:
    stored = checkpoint.get("meta", {}).get("dataset_meta", {}).get("classes") or ()
    for label, (old, new) in enumerate(zip(stored, metainfo.get("classes") or ())):
        if fold(old) != fold(new):
            raise UserError(
                f"The weights are for other classes: their class {label} is {old}, and the data's is {new}."
            )


@HOOKS.register_module()
class CheckpointFormatHook(Hook):
    """Saves plain data only, and checks what is loaded.

    Stock checkpoints pickle the message hub's history buffers, which only unsafe loading can read. Those are left
    out: a resumed run starts its running averages afresh.
    """

    priority = "LOWEST"

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if not all(values.isfinite().all() for values in checkpoint["state_dict"].values()):  # from the last gradient
            raise UserError("The weights are not finite. Training stopped, and the last checkpoint is intact.")
        hub = checkpoint["message_hub"]
        hub.update(log_scalars={}, resumed_keys=dict.fromkeys(hub["runtime_info"], True))
        checkpoint["meta"]["mmicl_format"] = FORMAT_VERSION
        checkpoint.update({key: plain(value) for key, value in checkpoint.items() if key != "state_dict"})

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        check_intact(checkpoint)
        checkpoint.get("meta", {}).pop("config", None)  # Runner.resume would execute it
        check_fit(checkpoint, bare_model(runner))
        drop_retired_optimizer_state(checkpoint)
        for loop in (runner._train_loop, runner._val_loop, runner._test_loop):
            if isinstance(loop, BaseLoop):  # the others are still configs
                _check_classes(checkpoint, getattr(loop.dataloader.dataset, "metainfo", {}))
