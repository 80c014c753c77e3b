"""How mmicl hashes and writes files."""

import hashlib
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmicl.errors import UserError

ABANDONED_SECONDS = 3600  # a scratch file this old is not another run's that is still being written


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    digest = hashlib.sha256()
    with Path(path).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to. ``path`` appears whole when the block ends, or stays as it was."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another folder, then run the same "
            "command again."
        ) from error


def remove_abandoned(folder: Path) -> None:
    """Delete the scratch files of :func:`atomic_path` that killed runs left in a folder."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):
            if scratch.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                scratch.unlink()


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write a whole file, text as UTF-8. The bytes of a file name that is not UTF-8 are spelt as escapes."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
