"""A cue for objects too small for the patch classifier.

From few photos, where the object covers a percent or so, the classifier learns the photos' backgrounds by heart. One
patch that recurs in a class's photos and not in the others has too few parameters for that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .extent_cue import top_mean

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


def _classifier(tokens: Tensor, present: Tensor, top_share: float) -> Tensor:
    """(C, D) weights, trained as the extent cue trains its own, but in a hurry."""
    weights, bias = torch.zeros(present.shape[1], tokens.shape[2]), torch.zeros(present.shape[1])
    optimizer = torch.optim.Adam([weights.requires_grad_(), bias.requires_grad_()], lr=0.05)
    for photo in torch.randint(len(tokens), (600,)):
        logits = _pooled(tokens[photo], weights, top_share) + bias
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, present[photo].float()).backward()
        optimizer.step()
    return weights.detach()


def _pooled(patches: Tensor, weights: Tensor, top_share: float) -> Tensor:
    return top_mean((weights.to(patches.dtype) @ patches.T).float().T, top_share)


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
        weights = _classifier(train, train_tags, top_share)
        scores = torch.stack([_pooled(each, weights, top_share) for each in test])
        folds.append((train, train_tags, test, test_tags, scores))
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
