"""The parts that make, multiply and weigh the boxes that teach the default recipe's head."""

from math import log

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import small_config
from torchvision.ops import box_iou

from mmicl.models import InstancePaste, SeedWeigher
from mmicl.models.losses import image_loss, refinement_loss
from mmicl.models.prototypes import small_object_prototypes
from mmicl.models.structures import MinedBoxes, Targets
from mmicl.proposals.outline import snapped_box
from mmicl.registry import MODELS

T = torch.tensor


def build_cue(**changes):
    return MODELS.build(small_config("icl_dinov2-s_voc07", "", "").model.extent_cue | changes)


def one_hot_map(numbers, channels):
    return torch.eye(channels)[numbers].permute(2, 0, 1)[None]


def painted(numbers):
    """A colour map in which each number has its own grey."""
    return numbers.float().repeat_interleave(4, 0).repeat_interleave(4, 1).expand(1, 3, -1, -1)


def test_the_extent_cue_parts_touching_instances_and_joins_an_occluded_one():
    instance = torch.zeros(8, 12, dtype=torch.long)
    instance[1:5, 1:4], instance[2:7, 4:7], instance[1:3, 9:11], instance[4:6, 9:11] = 1, 2, 3, 3
    maps = [one_hot_map(T([0, 1, 1, 2])[instance], 4), one_hot_map(instance, 4), painted(instance)]
    cue = build_cue(in_channels=4, num_classes=3)
    cue.classify.weight.data[:2, 1:3] = torch.eye(2)
    _, seeds, masks = cue(maps, T([0, 1]), (80, 120))
    found = sorted(zip(seeds.labels.tolist(), seeds.boxes.tolist(), masks.sum((1, 2)).tolist()))
    assert found == [(0, [10, 10, 40, 50], 12), (0, [40, 20, 70, 70], 15), (1, [90, 10, 110, 60], 8)]


def test_a_class_on_every_image_is_learnt_from_the_rim():
    cue = build_cue(in_channels=3, num_classes=1, ubiquitous=[0])
    optimizer, kind = torch.optim.Adam(cue.parameters(), 0.01), torch.zeros(8, 8, dtype=torch.long)
    kind[4:], kind[2:6, 1:6] = 1, 2  # sky and ground are on every image too
    for _ in range(40):
        losses, seeds, _ = cue([one_hot_map(kind, 3), one_hot_map(kind, 3), painted(kind)], T([0]), (8, 8))
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()
    assert seeds.boxes.tolist() == [[1, 2, 6, 6]]


def test_a_box_moves_from_the_patch_grid_to_the_colours_edges():
    mask, colours = np.zeros((12, 12), bool), np.zeros((3, 48, 48), np.float32)
    mask[3:8, 2:9], colours[:, 13:33, 7:34] = True, 0.5
    assert snapped_box(mask, colours, radius=12, spread=0.07) == (7, 13, 34, 33)
    mask[:], mask[4, 4] = False, True  # would be outvoted
    assert snapped_box(mask, 0 * colours, radius=12, spread=0.07) == (16, 16, 20, 20)


def test_a_pasted_box_holds_its_objects_features_and_hides_no_other():
    paste = InstancePaste(prob=1, kept=2, min_source=4, max_anchor=8, free_sides=(3, 5), max_covered=0.3)

    def step(left, top, right, bottom, value):
        mask = torch.zeros(1, 20, 30, dtype=torch.bool)
        mask[0, top:bottom, left:right] = True
        tokens, seeds = value * mask[None], MinedBoxes(10.0 * T([[left, top, right, bottom]]), T([3]), T([1.0]))
        result = paste(tokens, seeds, mask, (200, 300))
        assert torch.equal(tokens, value * mask[None])
        return result

    step(2, 2, 14, 12, 7.0)
    copies = 0
    for _ in range(20):
        tokens, seeds, pairs = step(13, 8, 17, 12, 1.0)  # too small to be kept
        expected = torch.zeros(20, 30)
        for number, (left, top, right, bottom) in enumerate((seeds.boxes / 10).long().tolist()):
            expected[top:bottom, left:right] = 7 if number else 1
        torch.testing.assert_close(tokens[0, 0], expected)
        assert (tokens == 1).sum() >= 16 * (1 - 0.3 * len(pairs)) and set(seeds.labels.tolist()) == {3}
        assert len(pairs) == len(seeds.boxes) - 1 and (box_iou(pairs, seeds.boxes[1:]).diag() > 0).all()
        copies += len(pairs)
    assert copies > 15


def test_a_seed_weighs_as_its_confidence_relative_to_its_class():
    weigher = SeedWeigher(num_classes=2, near_iou=0.6, memory_share=0.5, temperature=0.5, momentum=0.9)
    boxes = T([[0.0, 0, 10, 10], [20, 0, 30, 10]])
    seeds, scores = MinedBoxes(boxes, T([0, 0]), torch.ones(2)), T([[0.8, 0, 0.2], [0.1, 0, 0.9]])
    similarity = T([[6.0, 1, 3], [3, 1, 6]]).log() * 0.5  # memory confidences of 0.6 and 0.3
    assert weigher(seeds, boxes, scores, similarity).scores.tolist() == [1, 1]  # nothing is typical yet
    assert weigher.typical.tolist() == pytest.approx([0.1 * (0.7 + 0.2) / 2, 0])
    weigher.typical[0] = 0.5
    assert weigher(seeds, boxes, scores, similarity).scores.tolist() == pytest.approx([1, 0.4], abs=1e-4)


def test_nothing_is_taught_about_an_unknown_class():
    targets = Targets(T([2, 1]), torch.ones(2), torch.zeros(2, 4), T([True, True]))
    loss = refinement_loss(T([[0.1, 0.6, 0.3]] * 2).log(), targets, T([1]))
    assert loss.item() == pytest.approx(-(log(0.9) + log(0.6)) / 2)
    assert image_loss(T([[0.5, 0.9, 0.2]]), T([0]), T([1])).item() == pytest.approx(-log(0.5) - log(0.8))
    cue, kind = build_cue(in_channels=3, num_classes=3), torch.randint(3, (6, 6))
    cue([one_hot_map(kind, 3), one_hot_map(kind, 3), painted(kind)], T([0]), (6, 6), T([1]))[0]["loss_cue"].backward()
    assert cue.classify.bias.grad.sign().tolist() == [-1, 0, 1]


def test_only_a_class_too_small_for_the_classifier_gets_a_prototype_which_then_finds_it():
    present = torch.rand(64, 3) < 0.5  # small, large, and not in the photos at all
    tokens, (small, large) = (
        F.normalize(torch.randn(64, 1, 48) + 0.5 * torch.randn(64, 400, 48), dim=2),
        torch.eye(48)[:2],
    )
    tokens[present[:, 0], 21:23], tokens[present[:, 1], 200:300] = small, large
    tokens = F.normalize(tokens + 0.02 * torch.randn_like(tokens), dim=2)
    prototypes = small_object_prototypes(tokens, present, 0.25)
    assert prototypes.any(1).tolist() == [True, False, False] and prototypes[0] @ small > 0.9

    cue, kind = build_cue(in_channels=48, num_classes=3), torch.zeros(20, 20)
    cue.prototypes, kind[1, 1:3] = prototypes, 1
    cells = tokens[present[:, 0]][0].T.reshape(1, 48, 20, 20)
    assert cue([cells, cells, painted(kind)], T([0]), (20, 20))[1].boxes.tolist() == [[1, 1, 3, 2]]
