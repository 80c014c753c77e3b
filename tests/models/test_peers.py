"""PCL's and MIST's miners, against their definitions worked out by hand or by a literal loop."""

import pytest
import torch
from helpers import random_boxes
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.vq import kmeans2
from torchvision.ops import box_iou

from mmicl.models import ClusterCentreMiner, TopShareMiner
from mmicl.models.icl.peers import top_cluster
from mmicl.models.structures import Predictions

PCL = ClusterCentreMiner(clusters=3, graph_iou=0.4, max_centres=5)
MIST = TopShareMiner(share=0.15, nms_iou=0.2)


def strips(spans):
    return torch.tensor([[float(left), 0, right, 1] for left, right in spans])


def mine(miner, boxes, scores, tags):
    """The label, proposal and weight of each mined box."""
    scores = torch.as_tensor(scores).view(len(boxes), len(tags))
    predictions = Predictions(boxes[:, None].expand(-1, len(tags), -1), scores)
    mined = miner(predictions, torch.tensor(tags, dtype=torch.long), None)
    rows = [boxes.tolist().index(box) for box in mined.boxes.tolist()]
    return sorted(zip(mined.labels.tolist(), rows, [round(score, 5) for score in mined.scores.tolist()]))


def test_pcl_takes_the_best_connected_box_of_each_group_with_the_groups_best_score():
    # The second is the only neighbour of the first and of the third. The last two are not top-ranking.
    boxes = strips([(0, 10), (3, 13), (6, 16), (30, 40), (50, 60), (70, 80)])
    assert mine(PCL, boxes, [0.9, 0.8, 0.85, 0.82, 0.4, 0.0], [7]) == [(7, 1, 0.9), (7, 3, 0.82)]


def test_pcl_keeps_five_centres_and_gives_a_proposal_to_one_tag():
    boxes = strips([(20 * i, 20 * i + 10) for i in range(9)])
    found = mine(PCL, boxes, [0.9, 0.91, 0.92, 0.93, 0.94, 0.95, 0.96, 0.5, 0], [0])
    assert [row for _, row, _ in found] == [2, 3, 4, 5, 6]
    assert mine(PCL, boxes[:3], [[0.6, 0.9], [0.3, 0.1], [0.0, 0.0]], [2, 5]) == [(2, 1, 0.3), (5, 0, 0.9)]


@pytest.mark.filterwarnings("ignore:One of the clusters is empty")
@given(st.integers(0, 10**6), st.integers(3, 80))
def test_pcl_is_k_means_and_then_the_greedy_walk_over_the_graph(seed, count):
    torch.manual_seed(seed)
    boxes, scores = random_boxes(count), torch.rand(count).double() ** 2
    start = torch.linspace(scores.min(), scores.max(), 3).double()
    labels = kmeans2(scores.numpy(), start.numpy(), iter=100, minit="matrix")[1]
    left = sorted((i for i in range(count) if labels[i] == 2), key=lambda i: -scores[i])
    assert top_cluster(scores.float(), 3).tolist() == left
    iou, centres = box_iou(boxes, boxes).tolist(), []
    while left:
        groups = {i: [j for j in left if iou[i][j] > 0.4] for i in left}
        centre = max(left, key=lambda i: len(groups[i]))
        centres.append((0, centre, round(scores.float()[groups[centre]].max().item(), 5)))
        left = [i for i in left if i not in groups[centre]]
    assert mine(PCL, boxes, scores.float(), [0]) == sorted(sorted(centres, key=lambda each: -each[2])[:5])


def test_mist_keeps_a_box_whose_only_better_neighbour_was_dropped():
    boxes = strips([(0, 10), (5, 15), (10, 20), (30, 40), (50, 60), (70, 80)])
    miner = TopShareMiner(share=0.5, nms_iou=0.2)
    assert mine(miner, boxes, [0.09, 0.08, 0.07, 0.06, 0.05, 0.04], [3]) == [(3, 0, 0.09), (3, 2, 0.07)]


@given(st.integers(0, 10**6), st.integers(1, 80))
def test_mist_walks_down_each_tags_best_15_percent(seed, count):
    torch.manual_seed(seed)
    boxes, scores, expected = random_boxes(count), torch.rand(count, 2), []
    iou = box_iou(boxes, boxes)
    for tag, column in zip((1, 4), scores.T):
        kept = []
        for row in column.argsort(descending=True)[: max(1, int(0.15 * count))].tolist():
            if all(iou[row, other] < 0.2 for other in kept):
                kept.append(row)
        expected += [(tag, row, round(column[row].item(), 5)) for row in kept]
    assert mine(MIST, boxes, scores, [1, 4]) == sorted(expected)


@pytest.mark.parametrize(("miner", "both"), [(PCL, [(0, 0, 0.5)]), (MIST, [(0, 0, 0.5), (1, 0, 0.5)])])
def test_no_tag_and_one_proposal_of_no_area(miner, both):
    assert mine(miner, random_boxes(3), torch.zeros(3, 0), []) == []
    assert mine(miner, torch.zeros(1, 4), [[0.5, 0.5]], [0, 1]) == both
