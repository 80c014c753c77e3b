"""The step that learns from seeds."""

from math import log

import pytest
import torch
from helpers import DEFAULT, random_boxes, small_config
from mmdet.structures import DetDataSample
from torch.utils._python_dispatch import TorchDispatchMode

from mmicl.features import Features, View
from mmicl.models import IoUSampler, SeedProposalSampler, SeedWeigher
from mmicl.models.icl.losses import image_loss, refinement_loss
from mmicl.models.seeded import SeededBatch
from mmicl.models.structures import MinedBoxes, Targets
from mmicl.registry import MODELS
from mmicl.seeds import Seeds

T = torch.tensor


def photo(rows, columns, seeds):
    shape, labels = (14 * rows, 14 * columns), torch.randint(20, (seeds,))
    sample = DetDataSample(
        seeds=Seeds.of(random_boxes(seeds), labels, None), decoys=random_boxes(0), tags=labels.unique()
    )
    return Features(dict(tokens=torch.randn(1, 384, rows, columns)), View(shape, shape)), sample


def collate(*photos):
    return SeededBatch.collate(*zip(*photos), 20)


@pytest.fixture(scope="module")
def model():
    return MODELS.build(small_config(DEFAULT, "", "", {"model.half_precision": False}).model)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.calls.append(func)
        return func(*args, **kwargs or {})


def test_a_step_has_the_same_operations_for_any_batch_and_never_reads_a_value():
    """The meta device has no values, and like a GPU it refuses tensors that were left on the CPU."""
    model, calls = MODELS.build(small_config(DEFAULT, "", "").model).to("meta"), []
    for count in (2, 7):
        photos = [photo(8, 9 + i, 1 + i) for i in range(count)]
        batch = collate(*((features.to("meta"), sample) for features, sample in photos))
        with Recorder() as recorder:
            losses = model.seeded_losses(batch)
        sum(losses.values()).backward()
        calls.append(recorder.calls)
    assert calls[0] == calls[1] and all(each.grad is not None for each in model.parameters())


def test_what_an_image_gives_does_not_depend_on_the_rest_of_its_batch(model):
    small, large, boxes = photo(8, 9, 2), photo(11, 14, 5), random_boxes(6)
    results = []
    for batch in (collate(small), collate(large, small)):
        maps = model.neck([batch.maps])
        pooled = model.roi_head.pool(maps, boxes.expand(len(batch.sizes), -1, -1), batch.sizes)[-6:]
        logits, proposals, inside = model.proposer(maps[0], batch.sizes)[:3]
        results.append((pooled, logits[-1][inside[-1]], proposals[-1][inside[-1]]))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_side_by_side_each_proposal_is_labelled_by_its_own_images_seeds():
    photos = [photo(8, 8, count) for count in (3, 0, 1)]
    proposals = torch.cat([sample.seeds.boxes for _, sample in photos]).expand(3, -1, -1)
    together = IoUSampler()(*collate(*photos).side_by_side(proposals), None, background=20).labels
    alone = [
        IoUSampler()(proposals[0], MinedBoxes(*sample.seeds[:3]), None, background=20).labels for _, sample in photos
    ]
    assert together.tolist() == torch.cat(alone).tolist() and (together < 20).sum() >= 4


def test_the_sampler_picks_by_the_odds_and_copies_each_images_own_seeds():
    batch, proposals = collate(photo(8, 8, 2), photo(8, 8, 0)), random_boxes(8).view(2, 4, 4)
    boxes = SeedProposalSampler(count=6, jittered=3, jitter=0)(proposals, T([[1.0, 0, 1, 1], [0, 1, 0, 0]]), batch)
    assert sorted(boxes[0, :3].tolist()) == sorted(proposals[0, [0, 2, 3]].tolist())
    assert all(box in batch.seeds.boxes[0].tolist() for box in boxes[0, 3:].tolist())
    assert boxes[1].tolist() == [proposals[1, 1].tolist()] * 6


def test_a_batch_with_no_seed_at_all_reaches_every_parameter(model):
    sum(model.seeded_losses(collate(photo(1, 1, 0), photo(3, 2, 0))).values()).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters())  # or distributed training would hang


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
    loss = refinement_loss(T([[0.1, 0.6, 0.3]] * 2).log(), targets, T([False, True]))
    assert loss.item() == pytest.approx(-(log(0.9) + log(0.6)) / 2)
    assert image_loss(T([[0.5, 0.9, 0.2]]), T([0]), T([False, True, False])).item() == pytest.approx(
        -log(0.5) - log(0.8)
    )
