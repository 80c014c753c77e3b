"""The trained models that come with mmicl. Files are named <config>-<first 8 digits of their SHA-256>.pth."""

from pathlib import Path

from mmicl.errors import UserError
from mmicl.files import file_digest

HASH_DIGITS = 8


def zoo_files() -> dict[str, Path]:
    """Each model's name and file."""
    return {file.stem.rpartition("-")[0]: file for file in sorted(Path(__file__).parent.glob("*.pth"))}


def find_model(model: str | Path) -> Path:
    """The file of a checkpoint's path or of a model-zoo name."""
    if Path(model).is_file():
        return Path(model)
    zoo = zoo_files()
    if str(model) not in zoo:
        raise UserError(f"{model} is neither a checkpoint file nor in the model zoo, which has: {', '.join(zoo)}.")
    file = zoo[str(model)]
    if not file_digest(file).startswith(file.stem[-HASH_DIGITS:]):
        raise UserError(f"{file} is damaged: it does not match the hash in its name. Install mmicl again.")
    return file
