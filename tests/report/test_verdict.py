"""The rule of the verdict. tools/benchmark_fields.py measures how often it is right."""

from pathlib import Path

import numpy as np
import pytest

from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import TaggedPhotos
from mmicl.report.survey import Sighting, Survey
from mmicl.report.verdict import judge

GOOD = dict(score=0.95, side=15, agreement=0.7, width=50)


def sighting(*, score, side, agreement, width, tagged=True):
    boxes = np.array([[0, 0, width, 100.0]])
    example = PhotoBoxes(
        path=Path("a.jpg"), name="a.jpg", width=100, height=100, boxes=boxes, scores=np.array([score]), labels=[0]
    )
    return Sighting(example, tagged, side, agreement)


def verdicts(tags, sightings, boxed=0):
    tagged = TaggedPhotos(["cat", "dog"], {Path(f"{i}.jpg"): each for i, each in enumerate(tags)}, {}, [], {})
    tagged.complete.update(dict.fromkeys(list(tagged.labels)[:boxed], True))
    return judge(tagged, Survey([], {0: sightings, 1: [sighting(**GOOD)]}, [0.6, 0.6]))


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({}, None),
        (dict(score=0.5), "unsure"),
        (dict(side=3), "stray"),
        (dict(side=1.5, agreement=0.85), "--size"),
        (dict(side=3, agreement=0.85), None),
        (dict(width=99), "scene"),
    ],
)
def test_each_sign_gives_its_own_reason(change, word):
    usual = [sighting(**GOOD | change)] * 20
    stray = [sighting(score=0.1, side=1, agreement=0, width=100, tagged=each) for each in [True] + [False] * 30]
    cat, dog = verdicts([[0], [1]], usual + stray)
    assert [word in reason for reason in cat.reasons] == [True] * bool(word)
    assert (cat.doubtful, bool(cat.advice), dog.doubtful) == (bool(word), bool(word), False)


@pytest.mark.parametrize(("alone", "boxed", "doubtful"), [(1, 0, True), (5, 0, False), (1, 1, False)])
def test_classes_on_the_same_photos_are_doubted_until_boxes_tell_them_apart(alone, boxed, doubtful):
    cat, dog = verdicts([[0, 1]] * 20 + [[0]] * alone, [sighting(**GOOD)], boxed)
    assert cat.doubtful == dog.doubtful == doubtful == ("as dog" in cat.text("cat"))
