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
from mmengine.runner import Runner, find_latest_checkpoint

from mmicl.compute import keep_freed_memory, select_device
from mmicl.errors import UserError
from mmicl.files import atomic_path, remove_abandoned
from mmicl.registry import RUNNERS
from mmicl.zoo import find_model, zoo_files

from .checkpoint import reading_checkpoint, safe_loading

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

    _resume: bool
    _load_from: str | None

    def __init__(self, model: Any, work_dir: str, **kwargs: Any) -> None:
        # mmdet's own train and test scripts catch nothing, so this is the only way to shorten what they print.
        sys.excepthook = _print_error
        logging.raiseExceptions = False  # or a full disk prints a traceback for each line of the log
        with _naming_full_disk(work_dir):
            super().__init__(model, work_dir, **kwargs)
        remove_abandoned(Path(self.work_dir))

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        with _naming_full_disk(self.work_dir):
            super().call_hook(fn_name, **kwargs)

    def setup_env(self, env_cfg: dict) -> None:
        keep_freed_memory()
        if select_device() == "cpu" and self.launcher == "pytorch" and not is_distributed():
            torch.distributed.init_process_group("gloo")  # mmengine would select a CUDA device first
        super().setup_env(env_cfg)

    def _init_model_weights(self) -> None:
        try:
            with safe_loading("The file of pretrained weights"):
                super()._init_model_weights()
        except OSError as error:
            raise UserError(
                f"Cannot get the pretrained weights: {error}. Set `checkpoint` in the backbone's `init_cfg` to a copy."
            ) from error

    def load_or_resume(self) -> None:
        # mmengine writes the file `last_checkpoint` in place, so a killed run may leave it empty.
        if self._resume and self._load_from is None and not Path(find_latest_checkpoint(self.work_dir) or "").is_file():
            saved = (file for kind in ("epoch", "iter") for file in Path(self.work_dir).glob(f"{kind}_*.pth"))
            newest = max(saved, key=lambda file: file.stat().st_mtime_ns, default=None)
            self._resume, self._load_from = newest is not None, str(newest) if newest else None
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        """Also takes a name in the model zoo."""
        if filename in zoo_files():
            filename = str(find_model(filename))
        with reading_checkpoint(filename):
            return super().load_checkpoint(filename, *args, **kwargs)

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        with atomic_path(Path(out_dir, filename)) as scratch:
            super().save_checkpoint(out_dir, scratch.name, *args, **kwargs)
