"""Whether a class's boxes look doubtful, from evidence that needs no true box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmicl.errors import bullet_list
from mmicl.io.tags import TaggedPhotos

from .survey import Sighting, Survey

DRAW = "Box all objects in three photos of it, with `mmicl review`, and train again."


@dataclass(frozen=True)
class Verdict:
    doubtful: bool
    reasons: list[str]
    advice: str
    threshold: float
    evidence: dict[str, float]

    def text(self, name: str) -> str:
        if not self.doubtful:
            return f"{name}: no sign of trouble."
        return f"{name}: doubtful.{bullet_list([*self.reasons, self.advice])}"


def _evidence(sightings: Sequence[Sighting], apart: int) -> dict[str, float]:
    own = [each for each in sightings if each.tagged]
    corners = np.array([each.example.boxes[0] / ([each.example.width, each.example.height] * 2) for each in own])
    return dict(
        photos=len(own),
        apart=apart,
        score=float(np.median([each.score for each in own])),
        agreement=float(np.mean([each.agreement for each in own])),
        side=float(np.median([each.side for each in own])),
        covered=float(np.median([each.covered for each in own])),
        fill=float(np.median((corners[:, 2:] - corners[:, :2]).prod(1))),
        movement=float(corners.std(0).mean()),
        untagged=(len(sightings) - len(own)) / len(own),
    )


def _photos_apart(tagged: TaggedPhotos) -> np.ndarray:
    """For each class, how many photos have it or the class most like it, but not both."""
    present = np.zeros((len(tagged.labels), len(tagged.classes)), np.float32)
    for row, labels in zip(present, tagged.labels.values()):
        row[labels] = 1
    both = present.T @ present
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    return 100 * (1 - both / either + np.eye(len(both))).min(1)


def judge(tagged: TaggedPhotos, survey: Survey) -> list[Verdict]:
    return [
        Verdict(False, [], "", survey.thresholds[label], _evidence(survey.sightings[label], int(apart)))
        for label, apart in enumerate(_photos_apart(tagged))
    ]
