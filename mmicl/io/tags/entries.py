"""What the readers of tags files give."""

from dataclasses import dataclass, field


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
    size: tuple[float, ...] = ()  # the height and width that the file states
    drawn: bool = False  # whether its tags name things that someone drew a box around
