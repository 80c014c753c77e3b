"""Train a run again with its corrections, in a process of its own."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from mmicl.errors import UserError

from .corrections import CORRECTIONS
from .run import Run

PROGRESS = re.compile(r"progress: (.+): (\d+)/(\d+)")
KEPT_LINES = 30


def fit_command(run: Run, *, corrected: bool) -> list[str]:
    """The command that made the run. The corrections come last of its boxes, and so overrule the others."""
    stored = run.command
    corrections = (run.folder / CORRECTIONS).resolve()
    boxes = [path for path in dict.fromkeys(stored["boxes"] or ()) if Path(path).resolve() != corrections]
    boxes += [str(corrections)] * corrected
    names = ("tags", "captions", "classes", "val", "backbone", "size", "seed")
    options = [f"--{name}={stored[name]}" for name in names if stored.get(name) is not None]
    options += ["--boxes", *boxes] * bool(boxes)
    return [sys.executable, "-m", "mmicl", "fit", stored["photos"], *options, f"--out={run.folder}", "--overwrite"]


class Training:
    """Starts the command at once. If it succeeds, ``finish`` is called before the state becomes ``"done"``."""

    def __init__(self, command: list[str], finish: Callable[[], None]) -> None:
        self._status: dict = dict(state="running", stage="Starting", done=0, total=0)
        self._started, self._stopped = time.monotonic(), False
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=os.environ | dict(MMICL_PROGRESS="1", PYTHONIOENCODING="utf-8"),
            encoding="utf-8",
            errors="replace",
        )
        self._follower = threading.Thread(target=self._follow, args=(finish,), daemon=True)
        self._follower.start()

    def _follow(self, finish: Callable[[], None]) -> None:
        lines: deque[str] = deque(maxlen=KEPT_LINES)
        with self._process:
            for line in self._process.stderr or ():
                if match := PROGRESS.fullmatch(line.strip()):
                    self._status = dict(state="running", stage=match[1], done=int(match[2]), total=int(match[3]))
                else:
                    lines.append(line)
        try:
            if code := self._process.returncode:
                raise UserError("".join(lines).strip() or f"`mmicl fit` ended with the status {code}.")
            finish()
            end = dict(state="done")
        except (UserError, OSError) as error:
            end = dict(state="stopped") if self._stopped else dict(state="failed", error=str(error))
        self._status = self.status() | end

    def status(self) -> dict:
        return dict(seconds=round(time.monotonic() - self._started)) | self._status

    @property
    def running(self) -> bool:
        return self._status["state"] == "running"

    def stop(self) -> None:
        """``fit`` keeps the earlier model until it has a new one."""
        self._stopped = True
        self._process.terminate()
        self._process.wait()
