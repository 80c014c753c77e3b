"""The one rule for what a command writes: all is checked before the work starts, and nothing is replaced unasked."""

import os
from collections.abc import Container, Iterable
from pathlib import Path

from mmicl.errors import UserError


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of a file: through a link, or in another case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_suffix(out: Path, *suffixes: str) -> None:
    if out.suffix.lower() not in suffixes:
        raise UserError(f"{out} must be the name of a {' or '.join(suffixes)} file.")


def claim_outputs(
    files: Iterable[Path], *, inputs: Iterable[Path | None], overwrite: bool, own: Container[Path] = ()
) -> None:
    """Refuse unless all can be written. No input is ever replaced, and without ``overwrite`` only the run's ``own``."""
    names: dict[str, Path] = {}
    for file in files:
        if (name := str(file.absolute()).casefold()) in names:
            raise UserError(f"Two results would both be written to {file}. Rename one of the inputs or outputs.")
        names[name] = file
    for folder in {file.absolute().parent for file in names.values()}:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise UserError(f"Cannot write to {folder}: {nearest} is not a folder that you may write to.")
    existing = [file for file in names.values() if file.exists()]
    protected = {_identity(path) for path in inputs if path and path.exists()} if existing else set()
    for file in existing:
        if file.is_dir():
            raise UserError(f"{file} is a folder. Choose another name.")
        if _identity(file) in protected:
            raise UserError(
                f"Writing {file} would replace the photos themselves, or another input. Choose another place."
            )
    if not overwrite and (foreign := [file for file in existing if file not in own]):
        raise UserError(f"{foreign[0]} exists already. Choose another place, or add --overwrite.")
