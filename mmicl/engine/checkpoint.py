"""The checkpoint format: mmengine's, as plain data that torch's safe loading accepts."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import nn

from mmicl.errors import UserError, bullet_list
from mmicl.registry import HOOKS

from .hooks import bare_model

FORMAT_VERSION = 1


def plain(value: Any) -> Any:
    """The same data in built-in containers and scalars. Tensors stay."""
    if isinstance(value, Counter):  # a scheduler's milestones
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


@contextmanager
def refusing_unsafe(path: str | Path) -> Iterator[None]:
    """Explain why a checkpoint does not load, without torch's advice to turn safe loading off."""
    try:
        yield
    except pickle.UnpicklingError:
        raise UserError(f"{path} is not a checkpoint of plain data. It was not loaded: that could run code.") from None
    except FileNotFoundError as error:
        raise UserError(f"There is no checkpoint at {path}. Correct the path.") from error
    except (OSError, EOFError, RuntimeError) as error:
        raise UserError(f"Cannot load the checkpoint {path}: {error}. If it is damaged, use another copy.") from error


def check_fit(checkpoint: dict, model: nn.Module) -> None:
    """Stop unless the checkpoint holds exactly this model's weights. mmengine would warn, and keep random ones."""
    version = checkpoint.get("meta", {}).get("mmicl_format", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise UserError(f"The checkpoint has format {version}, from a newer mmicl. Upgrade mmicl to open it.")
    stored = {name: tuple(value.shape) for name, value in checkpoint["state_dict"].items()}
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


@HOOKS.register_module()
class CheckpointFormatHook(Hook):
    """Saves plain data only, and checks what is loaded.

    Stock checkpoints pickle the message hub's history buffers, which only unsafe loading can read. Those are left
    out: a resumed run starts its running averages afresh.
    """

    priority = "LOWEST"

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        hub = checkpoint["message_hub"]
        hub.update(log_scalars={}, resumed_keys=dict.fromkeys(hub["runtime_info"], True))
        checkpoint["meta"]["mmicl_format"] = FORMAT_VERSION
        checkpoint.update({key: plain(value) for key, value in checkpoint.items() if key != "state_dict"})

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint.get("meta", {}).pop("config", None)  # Runner.resume would execute it
        check_fit(checkpoint, bare_model(runner))
