"""Which photos to correct first."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from scipy.sparse import csr_array

from .run import Run

HEAD_START = 2  # a doubtful class gets so many boxed photos before any other gets one
ENOUGH_BOXES = 6  # more of one class in one photo add nothing
CROWD = 12  # a photo with more boxes is long work, and counts for less
CANDIDATES = 20  # a turn takes the best of so many random photos: the best of all would be copies, or a burst's frames


class TeachingOrder:
    """The classes take turns, and each takes the photo that adds most to the classes with few boxed photos.

    A photo adds more to a class the more boxes the model has for it there, and the less sure it is of them.
    """

    def __init__(self, run: Run) -> None:
        self.classes = run.classes
        self._head_start = HEAD_START * np.array([bool(run.verdicts[name]["doubtful"]) for name in run.classes])
        number, cells = {name: label for label, name in enumerate(run.classes)}, []
        for i, photo in enumerate(run.photos):
            ease = CROWD / max(len(photo.found), CROWD)
            for tag in photo.tags:
                doubts = [2 - (box.score or 0) for box in photo.found if box.tag == tag][:ENOUGH_BOXES]
                cells.append((i, number[tag], (ease * (sum(doubts) or 1)) ** 0.5))
        photos, labels, worth = np.reshape(cells, (-1, 3)).T
        self._worth = csr_array((worth, (photos.astype(int), labels.astype(int))), (len(run.photos), len(number)))
        self._by_class = self._worth.tocsc()

    def __call__(
        self, boxed: Mapping[int, Collection[str]], only: str | None = None
    ) -> Iterator[tuple[int, str | None]]:
        """Each photo that is not yet ``boxed`` (with which classes), and the class whose turn it is.

        Photos without a tag come last, unless ``only`` one class is wanted.
        """
        counts, free = Counter(tag for tags in boxed.values() for tag in tags), np.ones(self._worth.shape[0], bool)
        free[list(boxed)] = False
        level = np.array([counts[name] for name in self.classes]) - self._head_start
        waiting = [label for label, name in enumerate(self.classes) if only in (None, name)]
        random = np.random.default_rng(0)
        while waiting:
            label = waiting[level[waiting].argmin()]
            photos = self._by_class.indices[slice(*self._by_class.indptr[label : label + 2])]
            if not len(photos := photos[free[photos]]):
                waiting.remove(label)
                continue
            photos = np.sort(random.choice(photos, min(CANDIDATES, len(photos)), replace=False))
            best = int(photos[(self._worth[photos] @ (1 / (1 + HEAD_START + level))).argmax()])
            free[best] = False
            level[self._worth.indices[slice(*self._worth.indptr[best : best + 2])]] += 1
            yield best, self.classes[label]
        if only is None:
            yield from ((photo, None) for photo in np.flatnonzero(free).tolist())
