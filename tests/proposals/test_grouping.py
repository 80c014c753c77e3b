import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import ward
from torchvision.ops import box_iou

from mmicl.proposals.grouping import group_regions
from mmicl.proposals.hierarchy import merge_regions
from mmicl.proposals.instances import split_instances


def test_on_sorted_cells_the_hierarchy_is_scipys_ward():
    values = np.sort(np.random.rand(30)).astype(np.float32)  # so that the nearest clusters are always neighbours
    children, _ = merge_regions(values.reshape(1, 30, 1), 1.0)
    assert np.sort(children).tolist() == np.sort(ward(values[:, None])[:, :2]).tolist()


def test_regions_and_pairs_of_regions_come_first():
    regions = np.zeros((10, 14), int)
    regions[2:5, 3:6], regions[5:9, 4:8] = 1, 2
    features = (np.diag([1, 3, 9])[regions] + np.random.rand(10, 14, 3) * 0.01).astype(np.float32)
    boxes, scores = group_regions([(features, 1.0)], pair_penalty=1, max_iou=0.9, limit=4)
    assert sorted(boxes.tolist()) == [[0, 0, 14, 10], [3, 2, 6, 5], [3, 2, 8, 9], [4, 5, 8, 9]]
    assert scores.tolist() == sorted(scores, reverse=True)


@given(height=st.integers(1, 9), width=st.integers(1, 9), spread=st.sampled_from([0, 1]))
def test_proposals_are_distinct_and_inside_any_map(height, width, spread):
    features = np.random.default_rng(0).random((height, width, 4), np.float32) * spread
    boxes, _ = group_regions([(features, 1.0), (features, 0.3)], pair_penalty=3, max_iou=0.7, limit=50)
    assert boxes[0].tolist() == [0, 0, width, height]
    assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= (width, height)).all() and (boxes[:, 2:] > boxes[:, :2]).all()
    assert box_iou(torch.from_numpy(boxes), torch.from_numpy(boxes)).triu(1).max() <= 0.7 + 1e-6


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
