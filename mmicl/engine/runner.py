"""mmengine's Runner, with the few changes that no hook can make."""

import errno
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from mmengine.dist import is_distributed, master_only
from mmengine.runner import Runner

from mmicl.compute import keep_freed_memory, select_device
from mmicl.errors import UserError
from mmicl.files import atomic_path
from mmicl.registry import RUNNERS

from .checkpoint import refusing_unsafe

_print_traceback = sys.excepthook


def _print_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, UserError):
        # A DataLoader worker puts its own traceback in front of the message.
        print("error:", str(error).rpartition(f"{kind.__name__}: ")[2].strip(), file=sys.stderr)
    else:
        _print_traceback(kind, error, traceback)


@contextmanager
def _naming_full_disk(work_dir: str) -> Iterator[None]:
    """For the logs and other small files that mmengine writes, whose errors name no path."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UserError(
            f"Cannot write to {work_dir}: {error.strerror}. Free some space or choose another folder, then run again."
        ) from error


@RUNNERS.register_module()
class TagRunner(Runner):
    """Adds distributed runs on the CPU, checkpoints that are never half written, and short errors."""

    def __init__(self, model: Any, work_dir: str, **kwargs: Any) -> None:
        # mmdet's own train and test scripts catch nothing, so this is the only way to shorten what they print.
        sys.excepthook = _print_error
        logging.raiseExceptions = False  # or a full disk prints a traceback for each line of the log
        with _naming_full_disk(work_dir):
            super().__init__(model, work_dir, **kwargs)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        with _naming_full_disk(self.work_dir):
            super().call_hook(fn_name, **kwargs)

    def setup_env(self, env_cfg: dict) -> None:
        keep_freed_memory()
        if select_device() == "cpu" and self.launcher == "pytorch" and not is_distributed():
            torch.distributed.init_process_group("gloo")  # mmengine would select a CUDA device first
        super().setup_env(env_cfg)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        with refusing_unsafe(filename):
            return super().load_checkpoint(filename, *args, **kwargs)

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        with atomic_path(Path(out_dir, filename)) as scratch:
            super().save_checkpoint(out_dir, scratch.name, *args, **kwargs)
