"""For each class, the direction among the tokens in which its objects lie. All are linear discriminants.

*Which* thing a tag means is decided on a few salient patches a photo, so that the scene cannot stand in for it. *How
far* it reaches is then decided against the rest of the same photos, so that similar things do not shrink it.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .patches import Patches, regularised

MAX_PHOTOS = 300  # with a class, and without
NEGATIVE_SHARE, MIN_NEGATIVES = 0.05, 5  # fewer photos without a class say nothing about it
MIN_RIVALRY = 20  # photos; fewer may share all their tags by chance
MAX_FALSE = 0.7  # of what an object is set against; the rest is always its own photo
JUDGED_PATCHES = 6  # a photo's score is the mean of its best so many


class Direction(NamedTuple):
    """What was learnt of one class."""

    peak: Tensor  # (D,) towards its most telling part
    extent: Tensor  # (D,) towards all of it
    area: float  # the share of a photo that it typically covers
    contrast: float  # how far it stands out of its photos along ``extent``, in standard deviations of their rest
    auc: float | None  # how well ``peak`` tells the tag of a photo that is left out; None without negatives


class _Path(NamedTuple):
    """From a class's peak to its extent."""

    peak: Tensor
    extent: Tensor
    contrast: float
    first: Tensor  # (n, P), the peak's map of the photos with the class
    last: Tensor  # the extent's
    auc: float


def auc(scores: Tensor, present: Tensor) -> Tensor:
    """For each column of (n, K) scores, how often a photo with the class scores above one without."""
    return ((scores[present][:, None] - scores[~present]).sign().mean((0, 1)) + 1) / 2


def _photo_scores(scores: Tensor) -> Tensor:
    return scores.topk(JUDGED_PATCHES, 1).values.mean(1)


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-9)


class DirectionFinder:
    """The classes take turns, the clearest first, and none may take the patches of an earlier one in the same photo.

    Args:
        peak: So many ``patches`` of a photo are the object, after a start from the ``first`` most salient, for some
            ``rounds``. Each of the ``attempts`` has the share of its contrast that is with the ``negatives`` and not
            with the rest of the photo, its ``ridge``, and the weight of ``saliency``. A later one is taken if it halves
            the errors on photos that are left out, and gains its ``margin`` of AUC.
        extent: Patches above ``thr`` of their photo's range are the object, for some ``rounds``, with a ``ridge``. The
            last round counts that has kept the share ``contrast`` of the object's contrast with its photo, never fell
            to ``dip`` on the way, and has kept the share ``auc`` of its AUC above chance.
        unclear: An object whose contrast ends ``below`` this is grown again, and what passes in photos without it then
            counts against it, by its amount times ``false_weight``. It has its own ``ridge``, larger for under ``few``
            photos, and the ``anchor`` is how much of the peak stays in.
        lost: One whose contrast is still ``below`` this is located anew by one ``attempt``, against only so many
            ``negatives`` that look most like it, and is not grown. That counts if it has ``gain`` times the contrast.
        claim_thr: Patches above this are taken.
    """

    def __init__(
        self, patches: Patches, *, peak: dict, extent: dict, unclear: dict, lost: dict, claim_thr: float
    ) -> None:
        self.lost = lost
        self.patches, self.peak, self.extent, self.unclear, self.claim_thr = patches, peak, extent, unclear, claim_thr
        self.inverses = torch.stack(
            [regularised(patches.covariance, each["ridge"]).inverse() for each in peak["attempts"]]
        )

    def _locate(self, patches: Patches, present: Tensor, free: Tensor, *, judged: bool) -> tuple[Tensor, Tensor]:
        """Each attempt's direction, (K, D), and the (n, K) score of each photo as if it had been left out."""
        attempts = self.peak["attempts"][: None if judged else 1]
        against, lean = (torch.tensor([float(each[key]) for each in attempts]) for key in ("negatives", "saliency"))
        against, taken = against * judged, 100 * ~free[..., None]
        positives, negatives = _shares(present.float())[:, None], _shares((~present).float())[:, None]
        # With no negatives, more rounds would only home in on the most uniform patches, which are often artefacts.
        saliency, rounds = (patches.saliency, self.peak["rounds"]) if judged else (patches.broad, 0)
        salient = patches.peaks(saliency[..., None] - taken, self.peak["first"])
        objects = salient.where(lean[:, None] > 0, patches.means[:, None])
        for number in range(rounds + 1):
            parts = (positives - against * negatives)[..., None] * objects
            parts = parts - ((1 - against) * positives)[..., None] * patches.means[:, None]
            parts = (parts.transpose(0, 1) @ self.inverses[: len(attempts)]).transpose(0, 1)
            scores = patches.tokens @ (parts.sum(0) - parts * (present.sum() > 1)).mT
            if number < rounds:
                ranks = patches.standardised(scores) + lean * saliency[..., None] - taken
                objects = patches.peaks(ranks, self.peak["patches"])
        return parts.sum(0), _photo_scores(scores)

    def _unit(self, direction: Tensor) -> Tensor:
        """Scaled so that the patches' scores have a deviation of 1."""
        return direction / (direction @ self.patches.covariance @ direction + 1e-12).sqrt()

    def _grow(
        self, own: Patches, peak: Tensor, free: Tensor, others: Patches | None = None, *, steps: int | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each round's direction, and in the photos with the class its contrast and its (n, P) map from 0 to 1."""
        cfg, direction, rounds = self.extent | (self.unclear if others else {}), peak, []
        inverse = regularised(own.covariance, cfg["ridge"] * max(1, cfg.get("few", 0) / len(own.tokens))).inverse()
        for _ in range(1 + (cfg["rounds"] if steps is None else steps)):
            scores = own.tokens @ direction
            low = scores.amin(1, keepdim=True)
            span = ((scores - low) * free).amax(1, keepdim=True).clamp(min=1e-9)
            scores = (scores - low) / span
            above = own.shares * free * (scores > cfg["thr"])
            inside, outside = _shares(above), _shares(own.shares * free - above)
            centred = scores - (outside * scores).sum(1, keepdim=True)
            contrast = (inside * centred).sum(1) / ((outside * centred.square()).sum(1) + 1e-4).sqrt()
            rounds.append((direction, contrast.mean(), scores))
            if others:  # other classes' objects count against it too
                outside = _shares(own.shares - above)
            thing, rest = torch.stack([inside, outside]).flatten(1) @ own.tokens.flatten(0, 1) / len(scores)
            if others:
                false = others.shares * (others.tokens @ direction > (low + cfg["thr"] * span).median())
                weight = cfg["false_weight"] * false.sum(1).mean() / above.sum(1).mean().clamp(min=1e-9)
                rest = rest.lerp(_shares(false.flatten()) @ others.tokens.flatten(0, 1), weight.clamp(max=MAX_FALSE))
            direction = self._unit(inverse @ (thing - rest)) + cfg.get("anchor", 0) * self._unit(peak)
        return tuple(map(torch.stack, zip(*rounds)))  # type: ignore[return-value]

    def _follow(self, rows: Tensor, present: Tensor, free: Tensor, *, judged: bool) -> _Path:
        """Locate a class and grow it, in some photos, of which those that have it come first."""
        patches, has, free = self.patches.take(rows), present[rows], free[rows]
        own, others = patches.take(slice(int(has.sum()))), patches.take(slice(int(has.sum()), None))
        directions, scores = self._locate(patches, has, free, judged=judged)
        best, errors = 0, (1 - auc(scores, has)).tolist()
        for number, error in enumerate(errors):
            if error < min(errors[best] - self.peak["attempts"][number]["margin"], errors[best] / 2):
                best = number
        directions, contrasts, maps = self._grow(own, directions[best], free[has])
        if judged and contrasts[-1] < self.unclear["below"]:
            directions, contrasts, maps = self._grow(own, directions[0], free[has], others)
        good = contrasts >= self.extent["contrast"] * contrasts[0]
        good &= contrasts.cummin(0).values >= self.extent["dip"] * contrasts[0]
        if judged:
            gains = auc(_photo_scores(patches.tokens @ directions.T), has) - 0.5
            good &= gains >= self.extent["auc"] * gains[0]
        last = int(F.pad(good[1:], (1, 0), value=True).nonzero()[-1])
        return _Path(directions[0], directions[last], float(contrasts[last]), maps[0], maps[last], 1 - errors[best])

    def _recover(self, path: _Path, own: Tensor, others: Tensor, free: Tensor) -> _Path:
        """See ``lost``. The rows ``own`` have the class, and ``others`` have not."""
        scores = _photo_scores((self.patches.tokens @ path.peak)[others])
        rows = torch.cat([own, others[scores.argsort(descending=True)[: self.lost["negatives"]]]])
        peaks, _ = self._locate(self.patches.take(rows), torch.arange(len(rows)) < len(own), free[rows], judged=True)
        peak = peaks[self.lost["attempt"]]
        _, (contrast,), (first,) = self._grow(self.patches.take(own), peak, free[own], steps=0)
        better = contrast > self.lost["gain"] * path.contrast
        return _Path(peak, peak, float(contrast), first, first, path.auc) if better else path

    def _foreground(self, without: Tensor) -> Tensor:
        """The direction in which the patches differ most, towards the more salient ones, but not towards the objects
        of another direction."""
        patches, axis = self.patches, torch.linalg.eigh(self.patches.covariance).eigenvectors[:, -1]
        objects = torch.linalg.solve(self.inverses[0], without)
        axis = axis - without * (axis @ objects) / (without @ objects + 1e-9)
        return axis * (patches.shares * patches.saliency * (patches.tokens @ axis)).sum().sign()

    def _rows(self, present: Tensor, absent: Tensor) -> Tensor:
        return torch.cat([each.nonzero()[:MAX_PHOTOS, 0] for each in (present, absent)])

    def _order(self, present: Tensor, absent: Tensor, judged: Tensor) -> list[int]:
        """First the classes with negatives, by how far their salient patches set their photos apart. Then the others,
        by their number of photos: whoever tags overlooks the most salient thing least often."""
        patches = self.patches
        salient = patches.peaks(patches.saliency[..., None], self.peak["first"])[:, 0]
        own, others = _shares(present.T.float()), _shares(absent.T.float())
        directions = (own @ (salient - patches.means) + (own - others) @ salient) @ self.inverses[0]
        scores = torch.cat([_photo_scores(patches.tokens @ some.T) for some in directions.split(64)], 1).T
        gaps = ((own - others) * (scores - scores.mean(1, keepdim=True))).sum(1) / (scores.std(1, correction=0) + 1e-9)
        ranks = (gaps + 100).where(judged, present.float().mean(0))
        return [label for label in ranks.argsort(descending=True, stable=True).tolist() if present[:, label].any()]

    def __call__(self, present: Tensor, absent: Tensor) -> dict[int, Direction]:
        """From the (n, C) tags of the patches' photos. A class that is on none gets no direction."""
        judged = absent.sum(0) >= max(NEGATIVE_SHARE * len(absent), MIN_NEGATIVES)
        free, found = torch.ones_like(self.patches.shares, dtype=torch.bool), dict[int, Direction]()
        # Tags cannot tell apart classes that are on all photos. The first keeps to what is most salient, and the next
        # gets the rest of the foreground.
        rivals = ~judged & (present.sum(0) > max(len(present) / 2, MIN_RIVALRY))
        rivals &= rivals.sum() > 1
        for label in self._order(present, absent, judged):
            rows = self._rows(present[:, label], absent[:, label] & judged[label])
            path = self._follow(rows, present[:, label], free, judged=bool(judged[label]))
            rows = rows[present[rows, label]]
            if judged[label] and path.contrast < self.lost["below"]:
                path = self._recover(path, rows, absent[:, label].nonzero()[:, 0], free)
            own, (peak, extent, contrast, first, last, held_out) = self.patches.take(rows), path
            if rivals[label] and (earlier := [found[each].peak for each in found if rivals[each]]):
                peak = extent = self._foreground(earlier[0])
                last = self._grow(own, peak, free[rows], steps=0)[2][0]
            elif rivals[label]:
                extent, last = peak, first
            claimed = last > self.claim_thr
            free[rows] &= ~claimed & (first <= self.claim_thr)
            area = float((own.shares * claimed).sum(1).median())
            found[label] = Direction(peak, extent, area, contrast, held_out if judged[label] else None)
        return found
