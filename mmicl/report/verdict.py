"""Whether a class's boxes look doubtful, from evidence that needs no true box."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmicl.errors import bullet_list
from mmicl.io.tags import TaggedPhotos

from .survey import Sighting, Survey

MIN_SCORE = 0.8
MIN_SIDE, SMALL_SIDE, MIN_AGREEMENT = 2, 8, 0.78
MAX_FILL = 0.9
MIN_APART, MIN_PHOTOS = 0.1, 10
ADVICE = "Box all objects in three {}photos of each doubtful class, with `mmicl review`, and train again."


class Evidence(NamedTuple):
    """Of a class's best box in each photo with its tag."""

    score: float  # the median
    side: float  # the median, in patches
    agreement: float  # the mean IoU with the nearest box that taught it
    fill: float  # the median share of the photo

    @classmethod
    def of(cls, sightings: Sequence[Sighting]) -> "Evidence":
        own = [each for each in sightings if each.tagged]
        score, side, fill = np.median([(each.score, each.side, each.fill) for each in own], 0).tolist()
        return cls(score, side, float(np.mean([each.agreement for each in own])), fill)

    def doubts(self) -> Iterator[str]:
        if self.score < MIN_SCORE:
            yield f"The model is unsure of it: in half of the photos with its tag, no box scores over {self.score:.2f}."
        if self.side < MIN_SIDE:
            yield "Its boxes are too small for the model to place well. A larger --size may help."
        elif self.side < SMALL_SIDE and self.agreement < MIN_AGREEMENT:
            yield (
                "Its boxes are small, and stray from those that it was taught. They may hold only a part of the "
                "object, or miss it."
            )
        if self.fill > MAX_FILL:
            yield "Its boxes fill the photo, so it may have learnt the scene."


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


def _twins(tagged: TaggedPhotos) -> dict[int, int]:
    """The classes that have nearly all their photos in common with another, and that other."""
    present = np.zeros((len(tagged.labels), len(tagged.classes)), np.float32)
    for row, labels in zip(present, tagged.labels.values()):
        row[labels] = 1
    both = present.T @ present
    either = np.add.outer(both.diagonal(), both.diagonal()) - both
    np.fill_diagonal(both, 0)
    first, second = np.nonzero((both > (1 - MIN_APART) * either) & (both >= MIN_PHOTOS))
    return dict(zip(first.tolist(), second.tolist()))


def judge(tagged: TaggedPhotos, survey: Survey) -> list[Verdict]:
    verdicts, twins = [], _twins(tagged)
    boxed = {label for photo, whole in tagged.complete.items() if whole for label in tagged.labels[photo]}
    for label, threshold in enumerate(survey.thresholds):
        evidence = Evidence.of(survey.sightings[label])
        reasons = list(evidence.doubts())
        if label in twins and label not in boxed:
            twin = tagged.classes[twins[label]]
            reasons.append(f"It has nearly the same photos as {twin}, so which is which is a guess.")
        advice = ADVICE.format("more " * (label in boxed)) if reasons else ""
        verdicts.append(Verdict(bool(reasons), reasons, advice, threshold, evidence._asdict()))
    return verdicts
