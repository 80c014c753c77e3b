"""What the readers of tags files give."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Box:
    """A drawn box. ``--tags`` never reads these."""

    tag: str
    corners: tuple[float, ...]
    ignored: bool

    @property
    def area(self) -> float:
        return max(0, self.corners[2] - self.corners[0]) * max(0, self.corners[3] - self.corners[1])


@dataclass(frozen=True)
class Review:
    """What the review page says of a photo, beside its boxes."""

    partly_done: bool  # its boxes are right, but may not be all
    tags_stated: bool  # its tags are given too


@dataclass
class Entry:
    """One row or record of a tags file."""

    name: str
    tags: list[str]
    boxes: list[Box] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # classes that the photo may or may not show
    size: tuple[float, ...] = ()  # the height and width that the file states
    drawn: bool = False  # whether its tags name things that someone drew a box around
    review: Review | None = None
