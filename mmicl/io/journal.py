"""What a run of ``mmicl detect`` has found so far, on disk, so that memory stays small and a kill loses nothing."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmicl.errors import UserError

from .results import PhotoBoxes

SCHEMA = (
    "PRAGMA locking_mode = EXCLUSIVE",  # one run at a time, and no shared memory, which network disks lack
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = NORMAL",
    "BEGIN EXCLUSIVE",
    "CREATE TABLE IF NOT EXISTS run (settings)",
    "CREATE TABLE IF NOT EXISTS files (name PRIMARY KEY, version, done)",
    "CREATE TABLE IF NOT EXISTS frames (name, time, found, PRIMARY KEY (name, time))",
    "COMMIT",
)


def _version(path: Path) -> str:
    with suppress(OSError):
        status = path.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""


class Journal:
    """The detections of files, which it knows by name. With no ``path`` it is temporary."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, threading.Lock()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
        for statement in SCHEMA:
            self._run(statement)

    def _run(self, statement: str, *values: object) -> list[tuple]:
        # As bytes, since a file's name need not be Unicode.
        values = tuple(each.encode(errors="surrogatepass") if isinstance(each, str) else each for each in values)
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise UserError(f"Another `mmicl detect` is writing the same results: it holds {self.path}.") from None
            raise UserError(
                f"Cannot keep the progress in {self.path or 'a temporary file'}: {error}. If the disk is full, free "
                "some space and run the same command again. Otherwise delete that file."
            ) from None

    def is_of_another_run(self, settings: str) -> bool:
        return bool(self._run("SELECT 1 FROM run, frames WHERE settings != ? LIMIT 1", settings))

    def adopt(self, settings: str) -> None:
        """Forget whatever was found with other settings."""
        if not self._run("SELECT 1 FROM run WHERE settings = ?", settings):
            for table in ("files", "frames", "run"):
                self._run(f"DELETE FROM {table}")
            self._run("INSERT INTO run VALUES (?)", settings)

    def knows(self, name: str) -> bool:
        """Whether the run has begun on this file, so that its outputs are the run's own."""
        return bool(self._run("SELECT 1 FROM files WHERE name = ?", name))

    def is_done(self, name: str, path: Path) -> bool:
        return bool(self._run("SELECT 1 FROM files WHERE name = ? AND version = ? AND done", name, _version(path)))

    def begin(self, name: str, path: Path) -> None:
        """What was found in the file is kept, unless it has changed since."""
        if self._run("SELECT 1 FROM files WHERE name = ? AND version != ?", name, version := _version(path)):
            self._run("DELETE FROM frames WHERE name = ?", name)
        self._run("REPLACE INTO files VALUES (?, ?, 0)", name, version)

    def add(self, photo: PhotoBoxes) -> None:
        arrays = (photo.boxes, photo.scores, photo.labels, photo.best)
        found = json.dumps([photo.height, photo.width, photo.time, *(np.asarray(each).tolist() for each in arrays)])
        self._run("REPLACE INTO frames VALUES (?, ?, ?)", photo.name, photo.time or 0, found)

    def finish(self, name: str) -> None:
        self._run("UPDATE files SET done = 1 WHERE name = ?", name)

    def frame(self, name: str, path: Path, time: float | None) -> PhotoBoxes | None:
        """What was found in a photo, or at this time in a clip."""
        for (found,) in self._run("SELECT found FROM frames WHERE name = ? AND time = ?", name, time or 0):
            height, width, time, boxes, scores, labels, best = json.loads(found)
            arrays = np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels, int)
            return PhotoBoxes(path, name, height, width, *arrays, time=time, best=np.array(best))
        return None

    def frames(self, name: str, path: Path) -> Iterator[PhotoBoxes]:
        times = self._run("SELECT time FROM frames WHERE name = ? ORDER BY time", name)
        return filter(None, (self.frame(name, path, time) for (time,) in times))

    def close(self, *, finished: bool) -> None:
        """The file stays only if there is something to carry on from."""
        with suppress(UserError):
            finished = finished or not self._run("SELECT 1 FROM files LIMIT 1")
        with self._lock:  # after an interruption, a thread may still be at work
            self._database.close()
        if finished and self.path:
            self.path.unlink(missing_ok=True)
