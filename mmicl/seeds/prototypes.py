"""Seeds for objects too small for the patch classifier.

From few photos, where the object covers a percent or so, the classifier learns the photos' backgrounds by heart. One
patch that recurs in a class's photos and not in the others has too few parameters for that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.compute import fast_dtype
from mmicl.features import Features
from mmicl.registry import TASK_UTILS

from .classifier import tag_loss, top_mean, train_classifier
from .records import Seeds, TaggedFeatures
from .regions import region_seeds, unit_range

MAX_PATCHES = 300_000  # of the photos that are looked at: about 300, and 460 MB
CANDIDATES = 4096  # patches that are tried
PEAK = 4  # an object covers at least about this many patches
MIN_PHOTOS = 12  # with the class, and without
GOOD_AUC = 0.85  # a classifier that does this well on held-out photos stays
MIN_GAIN = 0.1  # or else, by how much a prototype must do better


def auc(scores: Tensor, present: Tensor) -> float:
    """How often a photo with the class scores above one without."""
    return ((scores[present][:, None] - scores[~present]).sign().mean().item() + 1) / 2


def _peaks(tokens: Tensor, direction: Tensor) -> Tensor:
    """(n, D): in each of n photos, the mean of the patches that lie farthest in this direction."""
    best = (tokens @ direction).topk(PEAK).indices
    return tokens.take_along_dim(best[..., None], 1).mean(1)


def find_prototype(tokens: Tensor, present: Tensor) -> Tensor:
    """The unit (D,) direction of a class, from (n, P, D) unit patches of n photos: diverse density (Maron and
    Lozano-Pérez) to choose a patch, then two rounds of averaging its best matches."""
    photos = present.nonzero()[:, 0]
    owners = photos[torch.randint(len(photos), (CANDIDATES,))]
    candidates = tokens[owners, torch.randint(tokens.shape[1], (CANDIDATES,))]
    matches = torch.stack([(each @ candidates.T).amax(0) for each in tokens]).float()
    matches[owners, torch.arange(CANDIDATES)] = matches.median(0).values  # it matches itself
    direction = candidates[((matches[present].mean(0) - matches[~present].mean(0)) / (matches.std(0) + 1e-6)).argmax()]
    for _ in range(2):
        peaks = _peaks(tokens, direction).float()
        direction = F.normalize(peaks[present].mean(0) - 0.5 * peaks[~present].mean(0), dim=0).to(tokens.dtype)
    return direction


def _classifier_scores(tokens: Tensor, present: Tensor, held_out: Tensor, top_share: float) -> Tensor:
    """(n, C) logits of ``held_out`` photos, from a classifier like the extent cue's, but trained in a hurry."""
    layer = nn.Linear(tokens.shape[2], present.shape[1])

    def pooled(patches: Tensor) -> Tensor:
        return top_mean(layer(patches.float()), top_share)

    def loss(index: int) -> Tensor:
        return tag_loss(pooled(tokens[index]), present[index], ~present[index])

    train_classifier(layer, loss, torch.randint(len(tokens), (600,)), lr=0.4, weight_decay=0)
    return torch.stack(list(map(pooled, held_out)))


def small_object_prototypes(tokens: Tensor, present: Tensor, top_share: float) -> Tensor:
    """(C, D) prototypes, zero but for the classes that one tells apart far better than the classifier does.

    Both learn from every second photo and are scored on the others, and the other way round.

    Args:
        tokens: (n, P, D) unit patches, of photos in random order.
        present: (n, C) bool.
        top_share: The classifier's.
    """
    prototypes = torch.zeros(present.shape[1], tokens.shape[2])
    first = torch.arange(len(tokens)) % 2 == 0
    halves = [(tokens[::2], present[first]), (tokens[1::2], present[~first])]
    counts = torch.stack([each.sum(0) for _, tags in halves for each in (tags, ~tags)])
    labels = (counts.amin(0) >= MIN_PHOTOS / 2).nonzero()[:, 0].tolist()
    if not labels:
        return prototypes
    folds = []
    for (train, train_tags), (test, test_tags) in (halves, halves[::-1]):
        folds.append((train, train_tags, test, test_tags, _classifier_scores(train, train_tags, test, top_share)))
    for label in labels:
        ordinary = sum(auc(scores[:, label], tags[:, label]) for *_, tags, scores in folds) / 2
        if ordinary >= GOOD_AUC:
            continue
        small = 0.0
        for train, train_tags, test, test_tags, _ in folds:
            direction = find_prototype(train, train_tags[:, label])
            small += auc(_peaks(test, direction).float() @ direction.float(), test_tags[:, label]) / 2
        if small >= ordinary + MIN_GAIN:
            prototypes[label] = find_prototype(tokens, present[:, label])
    return prototypes


@TASK_UTILS.register_module()
class Prototypes:
    """Takes on the classes that :func:`small_object_prototypes` gives a prototype, from a sample of the photos.

    A class's map is the likeness to that. It is not smoothed, which would wash a few patches out.

    Args:
        top_share: That of the classifier to beat.
        regions: Settings of :func:`region_seeds`.
    """

    def __init__(self, *, top_share: float, regions: dict) -> None:
        self.top_share = top_share
        self.regions = regions

    def learn(self, photos: TaggedFeatures) -> Tensor:
        order, sample, most = torch.randperm(len(photos)), list[Tensor](), 0
        for index in order.tolist():
            sample.append(photos.features(index).cells("tokens").flatten(0, 1).cpu())
            most = max(most, len(sample[-1]))
            if most * len(sample) > MAX_PATCHES:
                break
        centre = torch.stack([each.float().mean(0) for each in sample]).mean(0)
        tokens = torch.empty(len(sample), most, len(centre), dtype=fast_dtype("cpu"))
        for row, each in zip(tokens, sample):  # a photo with fewer patches repeats some
            row.copy_(F.normalize(each[torch.arange(most) % len(each)] - centre))
        self.prototypes = small_object_prototypes(tokens, photos.present[order[: len(sample)]], self.top_share)
        return self.prototypes.any(1)

    def __call__(self, features: Features, tags: Tensor) -> Seeds:
        likeness = unit_range(features.cells("tokens").flatten(0, 1).float().cpu() @ self.prototypes[tags].T)
        return region_seeds(features, likeness * (likeness == likeness.amax(1, keepdim=True)), tags, **self.regions)
