"""The folder of everything that mmicl can compute again: its size, and its limit. Needs no torch."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from mmicl.errors import UserError

KINDS = ("features", "seeds", "proposals", "captions", "embeddings", "proposal-files")
# The root may be a folder that holds other things too, so only files that are named by a hash count as ours.
OUR_NAME = re.compile(r"\.?[0-9a-f]{32,64}(\..*)?")
DEFAULT_GIGABYTES = 20
IN_USE_SECONDS = 3600  # an entry that was read or written so recently may belong to a run that is still going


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
    total = sum(file.size for file in files)
    for file in files:
        if total <= size or (spare_in_use and file.used > time.time() - IN_USE_SECONDS):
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
