"""mmengine's Runner, with the few changes that no hook can make."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_distributed, master_only
from mmengine.runner import Runner

from mmicl.compute import select_device
from mmicl.errors import UserError
from mmicl.files import atomic_path, remove_abandoned
from mmicl.process import sharing_cores, tune_process
from mmicl.registry import RUNNERS
from mmicl.zoo import find_model, zoo_files

from .checkpoint import reading_checkpoint, refusing_code, safe_loading
from .hooks import bare_model
from .pretrained import expecting_weights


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
    """Adds distributed runs on the CPU, checkpoints that are never half written, and short errors.

    It tunes the process, unless ``env_cfg`` has ``guest=True``.
    """

    _resume: bool
    _load_from: str | None

    def __init__(self, model: Any, work_dir: str, **kwargs: Any) -> None:
        if not kwargs.get("env_cfg", {}).get(
            "guest"
        ):  # in mmdet's train and test scripts, this is the first of our code
            tune_process()
        with _naming_full_disk(work_dir):
            super().__init__(model, work_dir, **kwargs)
        remove_abandoned(Path(self.work_dir))

    train, val, test = (sharing_cores()(method) for method in (Runner.train, Runner.val, Runner.test))

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        with _naming_full_disk(self.work_dir):
            super().call_hook(fn_name, **kwargs)

    def setup_env(self, env_cfg: dict) -> None:
        if select_device() == "cpu" and self.launcher == "pytorch" and not is_distributed():
            torch.distributed.init_process_group("gloo")  # mmengine would select a CUDA device first
        super().setup_env(env_cfg)

    def _init_model_weights(self) -> None:
        model = bare_model(self)
        backbone = None if getattr(model, "is_init", False) else getattr(model, "backbone", None)
        try:
            with refusing_code("The file of pretrained weights"), safe_loading(), expecting_weights(backbone):
                super()._init_model_weights()
        except OSError as error:
            raise UserError(
                f"Cannot get the pretrained weights: {error}. Set `checkpoint` in the backbone's `init_cfg` to a copy."
            ) from error

    def load_or_resume(self) -> None:
        # mmengine writes the file `last_checkpoint` in place, so a killed run may leave it empty.
        last = Path(self.work_dir, "last_checkpoint")
        if (
            self._resume
            and self._load_from is None
            and not (last.is_file() and Path(last.read_text().strip()).is_file())
        ):
            saved = (file for kind in ("epoch", "iter") for file in Path(self.work_dir).glob(f"{kind}_*.pth"))
            newest = max(saved, key=lambda file: file.stat().st_mtime_ns, default=None)
            self._resume, self._load_from = newest is not None, str(newest) if newest else None
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        """Also takes a name in the model zoo."""
        if filename in zoo_files():
            filename = str(find_model(filename))
        with reading_checkpoint(filename), safe_loading():
            return super().load_checkpoint(filename, *args, **kwargs)

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        with atomic_path(Path(out_dir, filename)) as scratch:
            super().save_checkpoint(out_dir, scratch.name, *args, **kwargs)
