import importlib
import math

import pytest
import torch
from helpers import random_boxes
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.layers import mask_matrix_nms
from torchvision.ops import box_iou

from mmicl.ops import matrix_nms
from mmicl.ops.boxes import pairwise_iou

KERNELS = {"gaussian": lambda iou: math.exp(-(iou**2) / 0.3), "linear": lambda iou: 1 - iou}


def literal(boxes, scores, labels, f):
    iou, scores, labels = box_iou(boxes, boxes).tolist(), scores.tolist(), labels.tolist()
    better = [[i for i, s in enumerate(scores) if labels[i] == labels[j] and s > scores[j]] for j in range(len(scores))]
    suppressed = [min((f(iou[k][i]) for k in rivals), default=1) for i, rivals in enumerate(better)]
    return [
        scores[j] * min((f(iou[i][j]) / suppressed[i] for i in rivals), default=1) for j, rivals in enumerate(better)
    ]


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    seed=st.integers(0, 999), count=st.integers(0, 40), classes=st.integers(1, 4), block=st.sampled_from([1, 7, 256])
)
def test_equals_the_formula_whatever_the_block_size(kernel, seed, count, classes, block):
    torch.manual_seed(seed)
    boxes, scores, labels = random_boxes(count).double(), torch.rand(count).double(), torch.randint(classes, (count,))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importlib.import_module("mmicl.ops.matrix_nms"), "BLOCK", block)
        decayed = matrix_nms(boxes, scores, labels, kernel, sigma=0.3)
    assert decayed.tolist() == pytest.approx(literal(boxes, scores, labels, KERNELS[kernel]))


@pytest.mark.parametrize("kernel", KERNELS)
def test_equals_mmdet_on_rasterised_boxes(kernel):
    boxes, scores, labels = random_boxes(50).round(), torch.rand(50), torch.randint(3, (50,))
    masks = torch.zeros(50, 101, 101, dtype=torch.bool)
    for mask, (x1, y1, x2, y2) in zip(masks, boxes.long()):
        mask[y1:y2, x1:x2] = True
    expected, _, _, kept = mask_matrix_nms(masks, labels, scores, kernel=kernel, sigma=2.0)
    torch.testing.assert_close(matrix_nms(boxes, scores, labels, kernel, sigma=0.5)[kept], expected)


@pytest.mark.parametrize(("kernel", "decay"), [("linear", 0), ("gaussian", math.exp(-2))])
def test_of_tied_duplicates_the_first_stays(kernel, decay):
    boxes = torch.tensor([[0.0, 0, 4, 4]] * 3 + [[9, 9, 9, 9]] * 2)
    decayed = matrix_nms(boxes, torch.ones(5), torch.zeros(5, dtype=torch.long), kernel)
    assert decayed.tolist() == pytest.approx([1, decay, decay, 1, 1])


def test_memory_is_bounded_at_ten_thousand_boxes():
    labels = torch.cat([torch.arange(80), torch.zeros(9920, dtype=torch.long)])  # the worst case: one class has all
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        matrix_nms(random_boxes(10_000), torch.rand(10_000), labels)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 16e6  # the whole matrix is 400 MB


def test_bad_settings_are_refused():
    empty = torch.empty(0, 4), torch.empty(0), torch.empty(0, dtype=torch.long)
    with pytest.raises(ValueError, match="kernel"):
        matrix_nms(*empty, kernel="gauss")
    with pytest.raises(ValueError, match="sigma"):
        matrix_nms(*empty, sigma=0)


def test_iou_equals_torchvision():
    first, second = random_boxes(9), random_boxes(5)
    torch.testing.assert_close(pairwise_iou(first, second), box_iou(first, second))
