"""The miners of ICL's peers. They are called as :class:`TopBoxMiner` is, and ignore the memory."""

import torch
from torch import Tensor

from mmicl.models.structures import MinedBoxes, Predictions
from mmicl.ops.boxes import pairwise_iou
from mmicl.registry import TASK_UTILS

from .mining import survivors

KMEANS_STEPS = 100  # it settles in far fewer


def top_cluster(scores: Tensor, clusters: int) -> Tensor:
    """The rows of the highest cluster that k-means finds among (R,) scores, best first.

    The centres start evenly spread, so that no random number is drawn.
    """
    scores, rows = scores.sort(descending=True, stable=True)
    centres = torch.linspace(scores[0], scores[-1], clusters, device=scores.device)
    for _ in range(KMEANS_STEPS):
        nearest = (scores[:, None] - centres).abs().argmin(1)
        old, centres = centres, centres.scatter_reduce(0, nearest, scores, "mean", include_self=False)
        if old.equal(centres):
            break
    return rows[nearest == nearest[0]]


def graph_centres(edges: Tensor) -> tuple[Tensor, Tensor]:
    """Take the vertex with the most edges, of equals the first, and remove it and its neighbours, until none is left.

    From (n, n) bool edges to those vertices, and the first of what went with each.
    """
    edges = edges | torch.eye(len(edges), dtype=torch.bool, device=edges.device)
    centres, firsts = [], []
    while edges.any():
        centres.append(edges.sum(1).argmax())
        gone = edges[centres[-1]]
        firsts.append(gone.byte().argmax())
        edges = edges & ~gone & ~gone[:, None]
    return torch.stack(centres), torch.stack(firsts)


@TASK_UTILS.register_module()
class ClusterCentreMiner:
    """PCL's miner (Tang et al., 2018): the centres of the groups in which a tag's top-ranking boxes overlap.

    A centre counts as much as the best box of its group. A proposal is the centre of one tag only, and the tag with the
    higher best score chooses first.

    Args:
        clusters: k of the k-means whose highest cluster ranks top.
        graph_iou: Boxes that overlap by more are neighbours.
        max_centres: For each tag; those that count most stay.
    """

    def __init__(self, *, clusters: int, graph_iou: float, max_centres: int) -> None:
        self.clusters = clusters
        self.graph_iou = graph_iou
        self.max_centres = max_centres

    def __call__(self, predictions: Predictions, tags: Tensor, similarity: Tensor | None) -> MinedBoxes:
        boxes, scores = predictions
        free = torch.arange(len(scores), device=scores.device)
        found = [(boxes[0, :0], tags[:0], scores[0, :0])]
        for column in scores.amax(0).argsort(descending=True, stable=True).tolist():
            if len(free):
                top = free[top_cluster(scores[free, column], self.clusters)]
                centres, best = graph_centres(pairwise_iou(boxes[top, column], boxes[top, column]) > self.graph_iou)
                kept = best.argsort()[: self.max_centres]
                rows = top[centres[kept]]
                found.append((boxes[rows, column], tags[column].expand(len(rows)), scores[top[best[kept]], column]))
                free = free[~torch.isin(free, rows)]
        return MinedBoxes(*map(torch.cat, zip(*found)))


@TASK_UTILS.register_module()
class TopShareMiner:
    """MIST's miner (Ren et al., 2020): of each tag's best boxes, those that overlap no better one that was kept.

    Args:
        share: p, of the proposals. The best box is always among them.
        nms_iou: tau.
    """

    def __init__(self, *, share: float, nms_iou: float) -> None:
        self.share = share
        self.nms_iou = nms_iou

    def __call__(self, predictions: Predictions, tags: Tensor, similarity: Tensor | None) -> MinedBoxes:
        boxes, scores = predictions
        best = scores.topk(max(1, int(self.share * len(scores))), 0).indices
        eligible = torch.zeros_like(scores, dtype=torch.bool).scatter_(0, best, True)
        rows, columns = survivors(predictions, eligible, self.nms_iou)
        return MinedBoxes(boxes[rows, columns], tags[columns], scores[rows, columns])
