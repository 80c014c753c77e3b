"""A summary of a training set that fits into memory: some patches of some photos, the eye-catching ones first."""

from collections import Counter
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmicl.compute import parallel_map

from .records import TaggedFeatures

ATTENDED_PATCHES = 23_000  # those of about 24 photos are enough for one linear map
SALIENT, OTHERS = 128, 128  # patches that are kept of a photo
PHOTOS, PHOTOS_A_CLASS, MAX_PHOTOS = 800, 20, 2000  # a photo takes 0.4 MB
COVARIANCE_PHOTOS = 200


def regularised(covariance: Tensor, ridge: float) -> Tensor:
    """With ``ridge`` times the mean variance added to each, so that it means the same for any backbone."""
    identity = torch.eye(len(covariance), device=covariance.device)
    return covariance + (ridge * covariance.diag().mean() + 1e-9) * identity


def fit_saliency(photos: TaggedFeatures, ridge: float) -> Tensor:
    """The (D,) direction in which a patch draws more of the backbone's attention than the rest of its photo.

    It marks things against their surroundings better than the attention itself does, which is spotty.
    """
    tagged = photos.present.any(1).nonzero()[:, 0].tolist() or list(range(len(photos)))
    tokens, count = dict[int, Tensor](), 0
    # By their content, so that the same photos serve again once others are added.
    for index in sorted(tagged, key=lambda index: photos.store.cache.keys[photos.paths[index]]):
        tokens[index] = photos.features(index).cells("tokens").flatten(0, 1).float().cpu()
        if (count := count + len(tokens[index])) >= ATTENDED_PATCHES:
            break
    targets = [each.flatten().sqrt() for each in photos.store.attention([photos.paths[index] for index in tokens])]
    x, y = (torch.cat([each - each.mean(0) for each in parts]) for parts in (tokens.values(), targets))
    return torch.linalg.solve(regularised(x.T @ x / len(x), ridge), x.T @ y / len(x))


def _balanced(present: Tensor) -> list[int]:
    """The photos to study. The classes take turns, so that a rare one keeps all of its own."""
    seen, turns = Counter[int](), {}
    for index in torch.randperm(len(present)).tolist():
        labels = present[index].nonzero()[:, 0].tolist() or [-1]
        turns[index] = min(seen[label] for label in labels)
        seen.update(labels)
    return sorted(turns, key=turns.__getitem__)[: min(max(PHOTOS, PHOTOS_A_CLASS * present.shape[1]), MAX_PHOTOS)]


@dataclass(frozen=True)
class Patches:
    """P patches of each of n photos, on the CPU."""

    photos: Tensor  # (n,) their numbers in the set
    tokens: Tensor  # (n, P, D), less the set's mean; the most salient first
    shares: Tensor  # (n, P) how much of its photo each stands for
    saliency: Tensor  # (n, P), in standard deviations of its photo
    broad: Tensor  # (n, P), the mean saliency around each, in which single stray patches vanish
    means: Tensor  # (n, D) of whole photos
    covariance: Tensor  # (D, D)

    @classmethod
    def of(cls, photos: TaggedFeatures, saliency: Tensor) -> "Patches":
        chosen = _balanced(photos.present)
        tokens = torch.empty(len(chosen), SALIENT + OTHERS, len(saliency))
        shares, scores, broad = torch.empty(3, *tokens.shape[:2])

        def fill(row: int) -> None:
            cells = photos.features(chosen[row]).cells("tokens").float().cpu()
            around = F.avg_pool2d((cells @ saliency)[None], 3, 1, 1, count_include_pad=False).flatten()
            cells = cells.flatten(0, 1)
            values, order = (cells @ saliency).sort(descending=True)
            first = min(SALIENT, max(len(cells) // 4, 1))  # a small photo repeats some
            places = [torch.arange(SALIENT) * first // SALIENT, torch.linspace(first, len(cells), OTHERS + 1)[:-1]]
            kept = torch.cat(places).long().clamp(max=len(cells) - 1)
            tokens[row] = cells[order[kept]]
            scores[row], broad[row] = (
                (each - values.mean()) / (values.std(correction=0) + 1e-9)
                for each in (values[kept], around[order[kept]])
            )
            shares[row, :SALIENT], shares[row, SALIENT:] = first / SALIENT, (len(cells) - first) / OTHERS

        list(parallel_map(fill, range(len(chosen))))
        shares /= shares.sum(1, keepdim=True)
        means = (shares[:, None] @ tokens)[:, 0]
        tokens -= means.mean(0)
        some = slice(None, None, -(-len(chosen) // COVARIANCE_PHOTOS))
        weighted = (tokens[some] * shares[some, :, None].sqrt()).flatten(0, 1)
        covariance = weighted.T @ weighted / len(tokens[some])
        return cls(torch.tensor(chosen), tokens, shares, scores, broad, means - means.mean(0), covariance)

    def take(self, rows: Tensor | slice) -> "Patches":
        fields = self.photos, self.tokens, self.shares, self.saliency, self.broad, self.means
        return Patches(*(field[rows] for field in fields), self.covariance)  # type: ignore[call-arg]

    def peaks(self, scores: Tensor, count: int) -> Tensor:
        """(n, K, D): for each column of (n, P, K) scores, the mean of each photo's best patches."""
        chosen = torch.zeros_like(scores).scatter_(1, scores.topk(count, 1, sorted=False).indices, 1 / count)
        return chosen.mT @ self.tokens

    def standardised(self, scores: Tensor) -> Tensor:
        """(n, P, K) scores in standard deviations of their photo."""
        scores = scores - self.shares[:, None] @ scores
        return scores / (self.shares[:, None] @ scores.square()).sqrt().clamp(min=1e-9)
