"""How many of a run's boxes are right, from the user's word on a random few."""

import json
import random
from contextlib import suppress

from scipy.stats import binomtest

from mmicl.errors import UserError
from mmicl.files import write_atomically

from .run import Run

SAMPLE = 30


class SpotCheck:
    """Draws from ``boxes.json``, but not from photos that the model was given boxes of. Each model has its answers."""

    def __init__(self, run: Run) -> None:
        self._path, self._stamp = run.folder / "spot_check.json", run.stamp
        boxes = [(i, box) for i, photo in enumerate(run.photos) if not photo.drawn for box in photo.found]
        self.sample = random.Random(run.stamp).sample(boxes, min(SAMPLE, len(boxes)))
        self._stored: dict[str, list[bool | None]] = {}
        try:
            with suppress(FileNotFoundError):
                self._stored = dict(json.loads(self._path.read_bytes()))
        except (ValueError, TypeError):
            raise UserError(f"{self._path} is damaged. Move it away to start the spot check anew.") from None

    @property
    def answers(self) -> list[bool | None]:
        return self._stored.get(self._stamp, [None] * len(self.sample))

    def answer(self, place: int, right: bool | None) -> None:
        answers = [right if i == place else each for i, each in enumerate(self.answers)]
        write_atomically(self._path, json.dumps(self._stored | {self._stamp: answers}))
        self._stored[self._stamp] = answers

    def summary(self) -> dict:
        """``interval`` is Wilson's, at 95%."""
        right, checked = self.answers.count(True), len(self.sample) - self.answers.count(None)
        interval = list(map(float, binomtest(right, checked).proportion_ci(method="wilson"))) if checked else None
        return dict(right=right, checked=checked, total=len(self.sample), interval=interval)
