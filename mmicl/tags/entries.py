"""What the readers of tags files give."""

from dataclasses import dataclass, field
from pathlib import Path

from mmicl.errors import UserError


@dataclass(frozen=True)
class Box:
    """A drawn box. Only ``--val`` reads these."""

    tag: str
    corners: tuple[float, ...]
    ignored: bool


@dataclass
class Entry:
    """One row or record of a tags file."""

    name: str
    tags: list[str]
    boxes: list[Box] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # classes that the photo may or may not show


def read_text(path: Path, max_megabytes: int) -> str:
    try:
        if path.stat().st_size > max_megabytes * 10**6:
            raise UserError(f"{path} is larger than the limit of {max_megabytes} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. Save it as UTF-8; in Excel, choose "CSV UTF-8".') from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
