import itertools

import numpy as np
import pytest
import torch
from helpers import random_boxes
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import ward
from torchvision.ops import nms

from mmicl.proposals.grouping import cluster_boxes, group_regions
from mmicl.proposals.hierarchy import merge_regions
from mmicl.proposals.superpixels import superpixels
from mmicl.seeds.instances import split_instances

RANKING = dict(pair_penalty=1, slender_penalty=0)


def test_on_sorted_cells_the_hierarchy_is_scipys_ward():
    values = np.sort(np.random.rand(30, 1), 0).astype(np.float32)  # so that the nearest clusters are always neighbours
    children, _ = merge_regions(values, np.ones(30, np.float32), np.c_[:29, 1:30], 1.0)
    assert np.sort(children).tolist() == np.sort(ward(values)[:, :2]).tolist()


def test_regions_and_pairs_of_regions_come_first_with_their_exact_edges():
    regions = np.zeros((40, 56), int)
    regions[7:21, 13:26], regions[21:35, 17:33] = 1, 2
    leaves = superpixels(np.diag([1, 3, 9])[regions] + np.random.rand(40, 56, 3) * 0.01, 2.4)
    boxes, scores = group_regions(leaves, [(leaves.colours, 1.0)], max_iou=0.99, limit=4, **RANKING)
    assert sorted(boxes.tolist()) == [[0, 0, 56, 40], [13, 7, 26, 21], [13, 7, 33, 35], [17, 21, 33, 35]]
    assert scores.tolist() == sorted(scores, reverse=True)


@given(height=st.integers(2, 30), width=st.integers(2, 30), spread=st.sampled_from([0, 1]))
def test_superpixels_cover_any_map_and_proposals_lie_inside_it(height, width, spread):
    leaves = superpixels(np.random.default_rng(0).random((height, width, 3)) * spread, 2.4)
    assert leaves.areas.sum() == height * width
    boxes, _ = group_regions(leaves, [(leaves.colours, 1.0), (leaves.colours, 0.3)], max_iou=0.7, limit=50, **RANKING)
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= (width, height)).all() and (boxes[:, 2:] > boxes[:, :2]).all()


def test_clustering_keeps_what_nms_keeps_and_averages_the_rest_in():
    boxes = random_boxes(200)
    kept, votes, means = cluster_boxes(boxes.numpy(), 0.3, 200)
    assert kept.tolist() == nms(boxes, -torch.arange(200.0), 0.3).tolist()
    np.testing.assert_allclose(votes @ means, boxes.sum(0), rtol=1e-5)


@pytest.mark.parametrize("max_cut", [0.05, 0.2, 0.5])
@given(seed=st.integers(0, 999), count=st.integers(1, 12))
def test_splitting_equals_a_literal_search_for_the_largest_cut(max_cut, seed, count):
    points = np.random.default_rng(seed).random((count, 2))
    affinity = np.exp(-((points[:, None] - points) ** 2).sum(2) / 0.1)

    def cut(pair):
        return sum(affinity[np.ix_(*pair)].sum() / affinity[side].sum() for side in pair)

    groups = [[cell] for cell in range(count)]
    while len(groups) > 1 and cut(pair := max(itertools.combinations(groups, 2), key=cut)) > max_cut:
        groups = [group for group in groups if group not in pair] + [sorted(pair[0] + pair[1])]
    found = split_instances(affinity.astype(np.float32), max_cut)
    assert sorted(np.flatnonzero(found == each).tolist() for each in set(found)) == sorted(groups)
