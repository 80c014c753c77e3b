"""Each equation of the paper, against values worked out by hand or by a literal loop."""

from math import exp, log, sqrt

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmicl.errors import UserError
from mmicl.models import (
    InstanceContrastiveLoss,
    IoUSampler,
    MemoryAwareMiner,
    MemoryAwareSampler,
    MemoryBank,
    TopBoxMiner,
    WSDDNHead,
)
from mmicl.models.heads.layers import Standardiser
from mmicl.models.icl.losses import image_loss, refinement_loss, regression_loss
from mmicl.models.icl.mining import memory_confidence, mine_representations
from mmicl.models.structures import MinedBoxes, Predictions, Representations, Targets

T = torch.tensor


def strips(*spans):
    """Boxes of height 1, so that IoUs are ratios of lengths."""
    return T([[float(left), 0, right, 1] for left, right in spans])


def bank(slots, filled):
    memory = MemoryBank(num_classes=len(slots) - 1, width=2, num_slots=len(slots[0]), momentum=0.9)
    memory.load_state_dict(dict(slots=T(slots), filled=T(filled)))
    return memory


def test_eq1_contrastive_loss():
    memory = bank([[[2.0, 0], [0, 3]], [[-1, 0], [9, 9]], [[1, 1], [9, 9]], [[9, 9], [9, 9]]], [2, 1, 1, 0])
    instances = Representations(T([[3.0, 4], [-2, 0], [1, 0]]), T([0, 1, 3]), T([0.8, 0.6, 0.9]))
    first = -log(exp(0.8 / 0.5) / (exp(0.8 / 0.5) + exp(-0.6 / 0.5) + exp(1.4 / sqrt(2) / 0.5)))
    second = -log(exp(1 / 0.5) / (exp(1 / 0.5) + exp(-1 / 0.5) + exp(0) + exp(-1 / sqrt(2) / 0.5)))
    instances.features.requires_grad_()
    loss = InstanceContrastiveLoss(temperature=0.5)(instances, memory)
    assert loss.item() == pytest.approx((0.8 * first + 0.6 * second) / 3)  # the third's class has no slot yet
    loss.backward()
    assert instances.features.grad.isfinite().all()


def test_eq2_wsddn_scores_and_loss():
    head = WSDDNHead(in_features=2, num_classes=2)
    head.classify.weight.data = T([[3.0, 1], [1, 1]]).log()  # class shares 3/4 1/4, then 1/2 1/2
    head.detect.weight.data = T([[4.0, 1], [1, 3]]).log()  # proposal shares 4/5 1/5, then 1/4 3/4
    scores = head(torch.eye(2))
    torch.testing.assert_close(scores, T([[3 / 5, 1 / 16], [1 / 10, 3 / 8]]))
    assert image_loss(scores, T([0])).item() == pytest.approx(-log(0.7) - log(1 - 7 / 16))


def test_wsddn_with_one_class_can_say_no():
    head = WSDDNHead(in_features=1, num_classes=1)
    head.classify.weight.data = T([[1.0], [9]]).log()
    assert head(torch.ones(4, 1)).sum().item() == pytest.approx(0.1)


TARGETS = Targets(T([1, 2, 0]), T([0.5, 0.25, 9]), torch.zeros(3, 4), T([True, True, False]))


def test_eq3_refinement_loss():
    logits = T([[0.2, 0.7, 0.1], [0.3, 0.3, 0.4], [0.1, 0.1, 0.8]]).log()
    assert refinement_loss(logits, TARGETS).item() == pytest.approx(-(0.5 * log(0.7) + 0.25 * log(0.4)) / 2)


def test_eq4_regression_loss_takes_only_the_positives_own_class():
    offsets = torch.full((3, 2, 4), 7.0)
    offsets[0, 1] = T([0.5, -3, 1, 0])
    wanted = T([[0.0, 0, 1, 0], [torch.nan] * 4, [0, 0, 0, 0]])
    assert regression_loss(offsets, wanted, TARGETS).item() == pytest.approx(0.5 * (0.125 + 2.5) / 2)


def test_algorithm1_keeps_confident_distinct_instances_and_background():
    boxes = strips((0, 10), (1, 10), (20, 30), (40, 50))[:, None].expand(-1, 2, -1)
    scores = T([[0.7, 0.3], [0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    found = mine_representations(
        Predictions(boxes, scores), T([4, 20]), torch.arange(4.0)[:, None], score_thr=0.5, nms_iou=0.3
    )
    assert found.features.flatten().tolist() == [1, 3, 2]
    assert found.labels.tolist() == [4, 20, 4]
    assert found.scores.tolist() == pytest.approx([0.9, 0.8, 0.6])


def test_eq6_to_8_blend_into_the_nearest_slot():
    memory = bank([[[10.0, 0], [0, 1]], [[0, 0], [0, 0]]], [2, 0])
    memory.update(Representations(T([[3.0, 4], [0, 2]]), T([0, 1]), T([0.5, 0.75])))
    expected = T([[[10, 0], [0.1 * 0.5 * 0.6, 0.9 + 0.1 * 0.5 * 0.8]], [[0, 0.75], [0, 0]]])
    torch.testing.assert_close(memory.slots, expected)
    assert memory.filled.tolist() == [2, 1]


@given(seed=st.integers(0, 999), counts=st.lists(st.integers(0, 9), max_size=4))
def test_algorithm2_equals_a_loop_over_the_instances(seed, counts):
    torch.manual_seed(seed)
    memory, expected = MemoryBank(num_classes=1, width=5, num_slots=3, momentum=0.8), [[], []]
    for count in counts:
        instances = Representations(torch.randn(count, 5), torch.randint(2, (count,)), torch.rand(count) + 0.1)
        memory.update(instances)
        rest = []
        for feature, label, score in zip(F.normalize(instances.features), *instances[1:]):
            if len(expected[label]) < 3:
                expected[label].append(score * feature)
            else:
                nearest = max(range(3), key=lambda j: F.cosine_similarity(expected[label][j], feature, 0))
                rest.append((label, nearest, score * feature))
        for label, slot, value in rest:
            expected[label][slot] = 0.8 * expected[label][slot] + 0.2 * value
    assert memory.filled.tolist() == list(map(len, expected))
    for slots, wanted in zip(memory.slots, expected):
        torch.testing.assert_close(list(slots[: len(wanted)]), wanted)


def test_a_memory_that_no_hook_updates_is_an_error():
    with pytest.raises(UserError, match="ICLMemoryHook"):
        bank([[[0.0, 0]]], [0]).stage(Representations(torch.empty(0, 2), T([]), T([])))


def test_eq9_and_10_memory_confidence_leaves_empty_slots_out():
    slots = [[[2.0, 0], [0, 5]], [[-1, 0], [3, 4]], [[3, 4], [3, 4]]]
    confidence = memory_confidence(bank(slots, [2, 1, 0]).class_similarity(T([[3.0, 4]])))
    total = exp(0.8) + exp(-0.6)
    assert confidence[0].tolist() == pytest.approx([exp(0.8) / total, exp(-0.6) / total, 0])
    assert not memory_confidence(bank(slots, [0, 0, 0]).class_similarity(T([[3.0, 4]]))).any()


PREDICTIONS = Predictions(
    strips((0, 10), (1, 10), (20, 30), (40, 50))[:, None].expand(-1, 2, -1),
    T([[0.80, 0.1], [0.78, 0.1], [0.45, 0.1], [0.45, 0.2]]),
)


def test_eq11_and_algorithm3_memory_changes_what_is_mined():
    miner = MemoryAwareMiner(memory_weight=0.1, score_thr=0.5, nms_iou=0.3)
    similarity = T([[0.1, 0.8, 0.1], [0.9, 0.05, 0.05], [0.7, 0.2, 0.1], [0.3, 0.2, 0.5]]).log()
    mined = miner(PREDICTIONS, T([0, 2]), similarity)
    assert mined.boxes[:, 0].tolist() == [1, 20, 40]
    assert mined.labels.tolist() == [0, 0, 2]  # the last is under the threshold, but is its tag's best
    assert mined.scores.tolist() == pytest.approx([0.87, 0.52, 0.25])
    assert miner(PREDICTIONS, T([0, 2]), None).boxes[:, 0].tolist() == [0, 40]


def test_top_box_miner():
    mined = TopBoxMiner()(PREDICTIONS, T([0, 2]), None)
    assert (mined.boxes[:, 0].tolist(), mined.labels.tolist()) == ([0, 40], [0, 2])
    assert mined.scores.tolist() == pytest.approx([0.8, 0.2])


# IoU with the first mined box: 1, 0.5, 0.45, 0.4, 0.3, 0.2, 0.15, 0.1; then 0.9 with the second.
PROPOSALS = strips(*((0, end) for end in (100, 50, 45, 40, 30, 20, 15, 10)), (200, 290))
MINED = MinedBoxes(strips((0, 100), (200, 300)), T([1, 0]), T([0.7, 0.3]))


def test_eq12_iou_sampler():
    targets = IoUSampler()(PROPOSALS, MINED, None, background=2)
    assert targets.labels.tolist() == [1, 1, 2, 2, 2, 2, 2, 2, 0]
    assert targets.weights.tolist() == pytest.approx([0.7] * 8 + [0.3])
    assert targets.boxes[:, 0].tolist() == [0] * 8 + [200]
    assert targets.sampled.all()


@pytest.mark.parametrize(("min_iou", "left_out"), [(0.1, [5, 7]), (None, [5])])
def test_eq13_and_algorithm4(min_iou, left_out):
    similarity = T([[0.0] * 9, [1, 1, 0.2, 0.9, 0.3, 0.1, 0.1, 1, 0], [0, 0, 0.5, 0, 0.6, 0.2, 0.4, 0, 0]]).T
    targets = MemoryAwareSampler(drop_share=1 / 4, min_iou=min_iou)(PROPOSALS, MINED, similarity, background=2)
    assert targets.labels.tolist() == [1, 1, 2, 1, 2, 2, 2, 2, 0]
    assert (~targets.sampled).nonzero().flatten().tolist() == left_out


def test_with_an_empty_memory_mps_is_plain_sampling():
    empty = torch.full((9, 3), -torch.inf)
    targets = MemoryAwareSampler(drop_share=1 / 4)(PROPOSALS, MINED, empty, background=2)
    torch.testing.assert_close(targets, IoUSampler(min_iou=0.1)(PROPOSALS, MINED, None, background=2))


def test_an_untagged_image_is_all_background():
    nothing = MinedBoxes(*(field[:0] for field in MINED))
    targets = MemoryAwareSampler(drop_share=1 / 4)(PROPOSALS, nothing, torch.zeros(9, 3), background=2)
    assert (targets.labels.tolist(), targets.weights.tolist()) == ([2] * 9, [1] * 9)
    assert targets.sampled.all()


def test_features_are_standardised_over_all_images_and_not_within_one():
    images, standardise = torch.randn(6, 5, 3) + 4 * torch.randn(6, 1, 3), Standardiser(3)
    for features in (*images, images[0, :0]):
        standardise(features)
    variance, mean = torch.var_mean(images, (0, 1), correction=0)
    for _ in range(2):
        torch.testing.assert_close(
            standardise.eval()(images[0]), (images[0] - mean) / variance.sqrt(), atol=1e-4, rtol=0
        )
