"""The ``--out`` of ``mmicl fit``: it holds one run's results at any time, and a killed run carries on."""

import hashlib
import io
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmicl.compute import progress
from mmicl.errors import UserError
from mmicl.files import file_digest, write_atomically
from mmicl.io.outputs import claim_outputs

from .recipe import config_text
from .runner import TagRunner

NAME_DIGITS = 12


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:NAME_DIGITS]


class _ProgressBar(Hook):
    def before_train_epoch(self, runner: Runner) -> None:
        if not hasattr(self, "bar"):
            self.bar = progress(None, "Training", runner.max_iters, unit="step", initial=runner.iter, smoothing=0.01)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.bar.update()
        if runner.iter + 1 == runner.max_iters:
            self.bar.close()


class RunFolder:
    """Results are made under ``work/``, and an earlier run's stay in ``out`` until there is a new model to publish.

    Args:
        outputs: The names of all files that a run may put into ``out``.
        inputs: The files and folders that the command names.
        options: The rest of the command.
    """

    def __init__(self, out: Path, outputs: Sequence[str], inputs: Sequence[Path], options: object) -> None:
        self.out, self.outputs, self.inputs = out.absolute(), outputs, inputs
        command = _digest([(path.resolve(), path.is_file() and file_digest(path)) for path in inputs], options)
        # While this command is unfinished, the hash of each file that it has published.
        self._published = self.out / "work" / f"unfinished-{command}.json"

    def _foreign(self) -> list[Path]:
        """The outputs' paths, apart from those that hold what this very command put there before it was stopped."""
        ours = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            ours = json.loads(self._published.read_bytes())
        files = (self.out / name for name in self.outputs)
        return [
            file
            for file in files
            if not (file.name in ours and file.is_file() and file_digest(file) == ours[file.name])
        ]

    def claim(self, *, overwrite: bool) -> None:
        self.overwrite = overwrite
        claim_outputs(self._foreign(), inputs=self.inputs, overwrite=overwrite)

    @contextmanager
    def locked(self) -> Iterator[None]:
        (self.out / "work").mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.out / "work" / "lock", blocking=False):
                yield
        except Timeout:
            raise UserError(
                f"Another `mmicl fit` is writing to {self.out}. Wait for it, or choose another --out."
            ) from None

    def staged(self, name: str) -> Path:
        """Where a result waits to be published."""
        return self.work / name

    def train(self, cfg: Config, texts: Mapping[str, str], photos: Sequence[Path]) -> Runner:
        """Train, from the last checkpoint of the same config on the same photos if there is one.

        ``texts`` has the lists of photos that the config names, and any other result that is text.
        """
        text = config_text(cfg, self.out, texts)
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, photos)]
        self.work = self.out / "work" / _digest(text, texts, stamps)
        for name, content in {**texts, "config.py": text, "staged.py": config_text(cfg, self.work, texts)}.items():
            write_atomically(self.staged(name), content)
        cfg = Config.fromfile(self.staged("staged.py"))
        # mmengine keeps loggers and visualisers by name, and would write to an earlier run's folder.
        names = dict.fromkeys(("experiment_name", "visualizer.name"), uuid.uuid4().hex)
        cfg.merge_from_dict({"work_dir": str(self.work), "resume": True, "env_cfg.guest": True, **names})
        with redirect_stdout(io.StringIO()):  # the logger keeps this stream, which leaves it only its file
            runner = TagRunner.from_cfg(cfg)
        runner.register_hook(_ProgressBar())
        runner.train()
        return runner

    def publish(self, names: Sequence[str]) -> None:
        """Let these staged files take the place of all that an earlier run left."""
        self.claim(overwrite=self.overwrite)  # again, for a file that someone saved there during training
        digests = {name: file_digest(self.staged(name)) for name in self.outputs if self.staged(name).exists()}
        write_atomically(self._published, json.dumps(digests))
        for name in self.outputs:
            (self.out / name).unlink(missing_ok=True)
        self._copy(names)

    def _copy(self, names: Sequence[str]) -> None:
        for name in names:
            write_atomically(self.out / name, self.staged(name).read_bytes())

    def finish(self, names: Sequence[str]) -> None:
        """Publish the last files, and keep only the logs of the work."""
        self._copy(names)
        for file in (self.out / "work").glob("unfinished-*.json"):
            file.unlink()
        for pattern in ("last_checkpoint", "epoch_*.pth", ".*.partial", "staged.py", *self.outputs):
            for file in (self.out / "work").glob(f"{'[0-9a-f]' * NAME_DIGITS}/{pattern}"):
                file.unlink()
