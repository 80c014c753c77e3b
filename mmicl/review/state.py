"""What the page asks and tells, apart from HTTP. Answers are ready for JSON."""

import json
import random
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from mmicl.errors import UserError
from mmicl.io.text import fold

from .corrections import CORRECTIONS, Corrections, Edit
from .order import TeachingOrder
from .run import Photo, Run
from .spot_check import SpotCheck
from .training import Training, fit_command

PAGE = 100  # photos in one answer
COMPARED = 12  # photos shown before and after training


class StaleError(UserError):
    """The page acted on something that has changed since it looked."""


class Review:
    """One run under review. Whoever calls it from several threads must hold ``lock``."""

    def __init__(self, folder: Path) -> None:
        self.lock = threading.RLock()
        self.corrections = Corrections(folder.absolute() / CORRECTIONS)
        self.training: Training | None = None
        self.comparison: dict | None = None
        self._open(Run(folder))
        self.corrections.edits()  # a damaged file is refused now, before there is anything to lose

    def _open(self, run: Run) -> None:
        self.run, self.order, self.spot_check = run, TeachingOrder(run), SpotCheck(run)
        self._given = {i: {box.tag for box in photo.drawn} for i, photo in enumerate(run.photos) if photo.done}
        disputes = [(i, each) for i, photo in enumerate(run.photos) for each in photo.disputes]
        # The surest first: the highest scores of what is not tagged, and the lowest of what is.
        self._disputes = sorted(disputes, key=lambda pair: -abs(pair[1]["score"] - (pair[1]["kind"] == "unseen")))

    def _classes(self) -> list[str]:
        return self.run.classes + sorted(self.corrections.classes() - set(self.run.classes))

    def _edits(self) -> dict[int, Edit]:
        number = self.run.number
        return {number[name]: edit for name, edit in self.corrections.edits().items() if name in number}

    def _boxed(self) -> dict[int, set[str]]:
        """The photos that need no more work, and their boxes' classes."""
        edits = self._edits()
        given = {i: tags for i, tags in self._given.items() if i not in edits}
        return given | {i: {box.tag for box in edit.boxes} for i, edit in edits.items() if edit.done}

    def _open_disputes(self) -> list[tuple[int, dict]]:
        edits, unedited = self._edits(), Edit()
        return [
            (i, each)
            for i, each in self._disputes
            if not (edit := edits.get(i, unedited)).done and each["class"] not in edit.settled
        ]

    def summary(self) -> dict:
        boxed = Counter(tag for tags in self._boxed().values() for tag in tags)
        classes = [self.run.verdicts.get(name, {}) | dict(name=name, boxed=boxed[name]) for name in self._classes()]
        return dict(
            folder=self.run.folder.name,
            stamp=self.run.stamp,
            photos=len(self.run.photos),
            classes=classes,
            edited=len(self._edits()),
            disputed=len(self._open_disputes()),
            spot_check=self.spot_check.summary(),
        )

    def queue(self, kind: str, *, only: str | None = None, text: str = "", start: int = 0) -> list[dict]:
        """The next photos to work on, each with what it is there for."""
        items: Iterator[dict]
        if kind == "teach":
            items = (dict(photo=i, tag=tag) for i, tag in self.order(self._boxed(), only))
        elif kind == "disputed":
            items = (dict(photo=i, dispute=each) for i, each in self._open_disputes())
        elif kind == "spot":
            asked = enumerate(zip(self.spot_check.sample, self.spot_check.answers))
            items = (dict(photo=i, place=place, box=box, answer=answer) for place, ((i, box), answer) in asked)
        elif kind == "edited":
            items = (dict(photo=i) for i in reversed(self._edits()))
        elif kind == "named":
            wanted = fold(text)
            items = (dict(photo=i) for name, i in self.run.number.items() if wanted in fold(name))
        else:
            raise UserError(f"There is no queue {kind!r}.")
        return list(islice(items, start, start + PAGE))

    def _edit(self, photo: Photo) -> dict | None:
        edit = self.corrections.edits().get(photo.name)
        return asdict(edit) if edit else None

    def photo(self, index: int) -> dict:
        """``given`` is what an edit starts from, so that boxes from the run's other files are not lost."""
        photo = self.run.photos[index]
        shown = {key: getattr(photo, key) for key in ("name", "width", "height", "tags", "found")}
        return shown | dict(given=asdict(Edit(photo.drawn, photo.done)), edit=self._edit(photo))

    def save(self, name: str, content: dict | None, base: dict | None) -> dict | None:
        """Put an edit in the place of ``base``, which the page last got, and give it as stored. None is no edit."""
        if name not in self.run.number:
            raise UserError(f"The run has no photo {name}.")
        photo, classes = self.run.photos[self.run.number[name]], self._classes()
        edit = None if content is None else Edit.of_json(content, photo, classes)
        if edit != self.corrections.edits().get(name) and base != json.loads(json.dumps(self._edit(photo))):
            raise StaleError(f"{name} was changed in another window.")
        self.corrections.save(photo, edit, classes)
        return self._edit(photo)

    def answer(self, stamp: str, place: int, right: bool | None) -> None:
        if stamp != self.run.stamp:
            raise StaleError("The model was trained again, and has a new spot check. Reload the page.")
        self.spot_check.answer(place, right)

    def train(self) -> None:
        if not (self.training and self.training.running):
            self.training = Training(fit_command(self.run, corrected=bool(self._edits())), self._trained)

    def _trained(self) -> None:
        after = Run(self.run.folder)
        with self.lock:
            before, checked = self.run, self.spot_check.summary()
            self._open(after)
            self.comparison = _compare(before, after) | dict(spot_check=checked)


def _compare(before: Run, after: Run) -> dict:
    """Each class's verdicts, and both models' boxes on random photos that have no drawn ones, class by class."""
    photos = [i for i, photo in enumerate(after.photos) if not photo.drawn and photo.name in before.number]
    random.Random(0).shuffle(photos)
    classes = sorted(after.classes, key=lambda name: not before.verdicts.get(name, {}).get("doubtful"))[:COMPARED]
    chosen: list[int] = []
    for name in (classes * COMPARED)[:COMPARED]:
        chosen += islice((i for i in photos if name in after.photos[i].tags and i not in chosen), 1)

    def pair(index: int) -> dict:
        new = after.photos[index]
        old = before.photos[before.number[new.name]]
        return dict(photo=index, name=new.name, width=new.width, height=new.height, before=old.found, after=new.found)

    return dict(
        classes=[dict(name=name, before=before.verdicts.get(name), after=now) for name, now in after.verdicts.items()],
        mean_ap=dict(before=before.mean_ap, after=after.mean_ap),
        photos=list(map(pair, chosen)),
    )
