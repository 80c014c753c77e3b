import sys
from math import exp, log

import pytest
import torch
import torch.nn.functional as F
from helpers import small_config
from mmengine.dataset import pseudo_collate
from torch import nn

from mmicl.engine.stages import prepare_dataset
from mmicl.errors import UserError
from mmicl.evaluation import RetrievalMetric
from mmicl.registry import DATASETS, MODELS
from mmicl.retrieval import InBatchNegatives, QueuedNegatives, TextEncoder
from mmicl.retrieval.brivl import grid_boxes
from mmicl.retrieval.negatives import Embedded, retrieval_loss
from mmicl.retrieval.sets import Sets, Tower

T = torch.tensor


def tower(**changes):
    return Tower(**dict(in_features=6, width=6, heads=2, layers=1, hidden=8, out_features=4, drop_members=0) | changes)


def test_with_one_caption_each_the_loss_is_cross_entropy_in_both_directions():
    images, captions = (Embedded(F.normalize(torch.randn(5, 4)), torch.arange(5)) for _ in range(2))
    losses = InBatchNegatives(towers=None, temperature=0.1)(None, lambda _: (images, captions))
    logits = images.vectors @ captions.vectors.T / 0.1
    torch.testing.assert_close(losses["loss_i2t"], F.cross_entropy(logits, torch.arange(5)))
    torch.testing.assert_close(losses["loss_t2i"], F.cross_entropy(logits.T, torch.arange(5)))


def test_another_caption_of_the_same_image_is_no_negative_even_in_the_queue():
    image = Embedded(T([[1.0]]), T([7]))
    captions, queue = Embedded(T([[0.9], [0.5], [0.2]]), T([7, 7, 8])), Embedded(T([[0.8], [0.1]]), T([7, 9]))
    expected = [-log(exp(own) / (exp(own) + exp(0.2) + exp(0.1))) for own in (0.9, 0.5)]
    assert retrieval_loss(image, captions, 1, queue).item() == pytest.approx(sum(expected) / 2)


def test_a_batch_of_one_image_has_no_loss_and_a_finite_gradient():
    vectors = torch.ones(2, 1, requires_grad=True)
    loss = retrieval_loss(Embedded(vectors[:1], T([0])), Embedded(vectors, T([0, 0])), 0.04)
    loss.backward()
    assert loss == 0 and vectors.grad.isfinite().all()


def test_the_slow_towers_follow_and_the_queues_keep_the_newest_keys():
    towers = nn.ModuleList([tower(), tower()])
    negatives, sets = (
        QueuedNegatives(towers=towers, temperature=1, momentum=0.75, length=3),
        Sets(torch.randn(2, 6), T([1, 1])),
    )
    start = towers[0].mlp[0].bias.detach().clone()
    towers[0].mlp[0].bias.data += 1
    for ids in (T([0, 1]), T([2, 3])):
        losses = negatives(towers, lambda each, ids=ids: [Embedded(one(sets), ids) for one in each])
    sum(losses.values()).backward()
    torch.testing.assert_close(negatives.towers[0].mlp[0].bias, start + 1 - 0.75**2)
    assert negatives.images.image_ids.tolist() == [1, 2, 3]
    torch.testing.assert_close(negatives.captions.vectors[1:], negatives.towers[1](sets))
    assert all(each.grad is not None for each in towers.parameters())


def test_a_tower_equals_torchs_attention_on_each_set_alone():
    ours, theirs, sets = tower().eval(), nn.MultiheadAttention(6, 2), Sets(torch.randn(9, 6), T([3, 1, 5]))
    layer = ours.layers[0]
    nn.init.normal_(layer.out.weight)
    theirs.in_proj_weight, theirs.in_proj_bias, theirs.out_proj = layer.qkv[1].weight, layer.qkv[1].bias, layer.out
    for vector, x in zip(ours(sets), sets.members.split([3, 1, 5])):
        expected = ours.mlp(x + theirs(*[layer.qkv[0](x)] * 3)[0]).amax(0)
        torch.testing.assert_close(vector, expected / expected.norm())


def test_training_never_empties_a_set():
    model, members = tower(drop_members=1), torch.randn(9, 6)
    thinned = model.train()(Sets(members, T([3, 1, 5])))
    torch.testing.assert_close(thinned, model.eval()(Sets(members[[0, 3, 4]], T([1, 1, 1]))))


def test_the_grid_runs_row_by_row():
    assert (grid_boxes(2) * 2).tolist() == [[0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [1, 1, 2, 2]]


def test_recall_equals_a_sort_and_ties_are_misses():
    images, captions = torch.randn(30, 3), [torch.randn(1 + i % 3, 3) for i in range(30)]
    owners, scores = T([i for i in range(30) for _ in captions[i]]), images @ torch.cat(captions).T
    found = RetrievalMetric().compute_metrics(list(zip(images, captions)))
    for top in (1, 5, 10):
        i2t = (owners[scores.topk(top).indices] == torch.arange(30)[:, None]).any(1)
        t2i = (scores.T.topk(top).indices == owners[:, None]).any(1)
        assert [found[f"{way}_R@{top}"] for way in ("i2t", "t2i")] == [i2t.float().mean(), t2i.float().mean()]
    assert not any(RetrievalMetric().compute_metrics([(torch.ones(3), torch.ones(1, 3))] * 30).values())


def test_only_a_trained_text_encoder_is_in_checkpoints_and_a_missing_extra_is_named(monkeypatch):
    cfg = dict(small_config("brivl_dinov2-s_flickr8k", "", "").model.text_encoder)
    del cfg["type"]
    frozen, trained = TextEncoder(**cfg), TextEncoder(**cfg, frozen=False)
    assert list(frozen.state_dict()) == ["fingerprint.digest"] and trained(["a dog"]).members.requires_grad
    together = frozen(["a dog runs over the grass", "cat"])
    assert together.sizes.tolist() == [8, 3]
    torch.testing.assert_close(together.members[8:], frozen(["cat"]).members, atol=0.1, rtol=0.05)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match=r"pip install 'mmicl\[text\]'"):
        TextEncoder(**cfg)


def test_cached_captions_and_images_give_what_the_originals_give_with_proposals_as_regions(voc):
    cfg = small_config("brivl_dinov2-s_flickr8k", voc, "")
    cfg.model.update(grouping=cfg.proposer.grouping, regions=dict(proposals=5))
    cfg.test_dataloader.dataset.pipeline.insert(0, dict(type="LoadImageFromFile"))
    model, (live, cached) = (
        MODELS.build(cfg.model).to("cpu").eval(),
        (DATASETS.build(cfg.test_dataloader.dataset) for _ in range(2)),
    )
    prepare_dataset(model, cached)
    assert "caption_features" in cached[0]["data_samples"]
    vectors = [model(**model.data_preprocessor(pseudo_collate([each[0], each[3]]))) for each in (live, cached)]
    torch.testing.assert_close(*vectors, atol=0.005, rtol=0)
