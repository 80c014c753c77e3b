"""The folder of everything that mmicl can compute again: its size, and its limit. Needs no torch."""

import os
import re
import shutil
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from mmicl.errors import UserError

KINDS = ("features", "attention", "seeds", "proposals", "captions", "embeddings", "proposal-files")
# The root may be a folder that holds other things too, so only files that are named by a hash count as ours.
OUR_NAME = re.compile(r"\.?[0-9a-f]{32,64}(\..*)?")
DEFAULT_GIGABYTES = 20


class CachedFile(NamedTuple):
    used: float
    size: int
    path: str


def cache_root() -> Path:
    return Path(os.environ.get("MMICL_CACHE") or user_cache_path("mmicl"))


def cache_limit() -> float:
    """In bytes."""
    try:
        return 1e9 * float(os.environ.get("MMICL_CACHE_GB") or DEFAULT_GIGABYTES)
    except ValueError:
        raise UserError("MMICL_CACHE_GB must be a number of gigabytes, such as 50.") from None


@cache
def announce_run(root: Path) -> BaseFileLock:
    """A lock that lasts as long as this process. Whatever has been used since it was taken stays in the cache."""
    lock = FileLock(root / "runs" / f"{int(time.time()) - 1}-{uuid.uuid4().hex}.lock", thread_local=False)
    with suppress(OSError):  # a cache may be read-only
        (root / "runs").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    return lock


def _oldest_run() -> float:
    """When the first of the runs that are still going began."""
    starts = [time.time()]
    for file in cache_root().glob(f"runs/[0-9]*-{'[0-9a-f]' * 32}.lock"):
        try:
            with FileLock(file, blocking=False):
                file.unlink()
        except Timeout:
            starts.append(int(file.name.partition("-")[0]))
        except OSError:  # another user's, or just removed
            pass
    return min(starts)


def mark_used(path: Path) -> None:
    with suppress(OSError):  # a cache may be read-only
        os.utime(path)


def cached_files(kind: str) -> list[CachedFile]:
    found = []
    for folder, _, names in os.walk(cache_root() / kind):
        for name in filter(OUR_NAME.fullmatch, names):
            with suppress(OSError):  # another run removed it
                status = Path(folder, name).stat()
                found.append(CachedFile(status.st_mtime, status.st_size, f"{folder}/{name}"))
    return found


def shrink_cache(size: float, *, spare_in_use: bool = True) -> None:
    """Delete the entries that were used longest ago, until at most ``size`` bytes are left."""
    files = sorted(file for kind in KINDS for file in cached_files(kind))
    total, in_use_from = sum(file.size for file in files), _oldest_run()
    for file in files:
        if total <= size or (spare_in_use and file.used >= in_use_from):
            break
        Path(file.path).unlink(missing_ok=True)
        total -= file.size


def make_room(size: int) -> None:
    """Keep the cache within its limit once ``size`` more bytes are in it. Stop now if the disk cannot hold them."""
    shrink_cache(cache_limit() - size)
    root = cache_root().absolute()
    free = shutil.disk_usage(next(path for path in (root, *root.parents) if path.exists())).free
    if size > free:
        raise UserError(
            f"The cache in {root} needs {size / 1e9:.1f} GB more and the disk has {free / 1e9:.1f} GB free. "
            "Run `mmicl cache --clear`, free some space, or set MMICL_CACHE to a folder on a larger disk."
        )
