"""Sort boxes by how they are wrong."""

from collections import Counter

import torch
from mmdet.evaluation import bbox_overlaps
from torch import Tensor

MATCH_IOU = 0.5
INSIDE = 0.7  # a box lies in another if this share of it does
KINDS = (
    "right",
    "duplicate",
    "part of an object",
    "several objects merged",
    "too much context",
    "wrong class",
    "other",
)


def _kind(iou: Tensor, inside: Tensor, holds: Tensor, own: Tensor) -> str:
    """Of a box that matches no object of its class. Each argument has a value for each true object."""
    if (inside[own] >= INSIDE).any():
        return "part of an object"
    if (holds[own] >= INSIDE).sum() > 1:
        return "several objects merged"
    if (holds[own] >= INSIDE).any():
        return "too much context"
    return "wrong class" if (iou >= MATCH_IOU).any() else "other"


def sort_errors(boxes: Tensor, labels: Tensor, truth: Tensor, true_labels: Tensor, ignored: Tensor) -> Counter[str]:
    """Count one image's boxes, best first, by ``KINDS``, and its objects that none found as ``"missed"``.

    A box on an ``ignored`` object is not counted, and nor is missing one.
    """
    first, second = boxes.cpu().numpy(), truth.cpu().numpy()
    iou, inside = (torch.from_numpy(bbox_overlaps(first, second, mode)) for mode in ("iou", "iof"))
    holds = torch.from_numpy(bbox_overlaps(second, first, "iof")).T
    counts: Counter[str] = Counter()
    found = torch.zeros_like(ignored)
    for i, label in enumerate(labels.tolist()):
        own = true_labels == label
        if not (iou[i, own] >= MATCH_IOU).any():
            counts[_kind(iou[i], inside[i], holds[i], own)] += 1
        elif not ignored[match := (iou[i] * own).argmax()]:
            counts["duplicate" if found[match] else "right"] += 1
            found[match] = True
    return counts + Counter(missed=int((~found & ~ignored).sum()))


def errors_text(counts: Counter[str]) -> str:
    """What :func:`sort_errors` counted, as precision, recall and a line for each kind."""
    boxes, objects = sum(counts[kind] for kind in KINDS), counts["right"] + counts["missed"]
    shares = {kind: counts[kind] / max(boxes, 1) for kind in KINDS}
    recall = counts["right"] / max(objects, 1)
    summary = f"{boxes} boxes for {objects} objects: precision {shares['right']:.1%}, recall {recall:.1%}"
    return summary + "".join(f"\n  {share:6.1%}  {kind}" for kind, share in shares.items())
