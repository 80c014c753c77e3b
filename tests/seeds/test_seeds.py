"""The sources of seeds, the stage that keeps them, and pasting."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import DEFAULT, small_config
from torchvision.ops import box_iou

from mmicl.engine.stages import prepare_dataset
from mmicl.features import Features, Preparation, View
from mmicl.registry import DATASETS, MODELS, TASK_UTILS
from mmicl.seeds import PasteInstances, Seeds, TaggedFeatures
from mmicl.seeds.classifier import training_order
from mmicl.seeds.outline import snapped_box

T = torch.tensor


def build(name, **changes):
    sources = small_config(DEFAULT, "", "").train_dataloader.dataset.pipeline[1].sources
    return TASK_UTILS.build(next(each for each in sources if each.type == f"mmicl.{name}") | changes)


def features(tokens, instances):
    """From (H, W, D) tokens and the number of each cell's instance, which has its own keys and grey. Stride 10."""
    colours = instances.float().repeat_interleave(4, 0).repeat_interleave(4, 1)[..., None].expand(-1, -1, 3)
    maps = dict(tokens=tokens, keys=F.one_hot(instances).float(), colours=colours)
    shape = 10 * tokens.shape[0], 10 * tokens.shape[1]
    return Features({name: cells.movedim(2, 0)[None] for name, cells in maps.items()}, View(shape, shape))


def tagged(photos, present, absent=None):
    store = SimpleNamespace(load=lambda index, **_: photos[index], device=torch.device("cpu"))
    return TaggedFeatures(store, range(len(photos)), present, ~present if absent is None else absent)


def trained_cue(photos):
    cue = build("ExtentCue", training=dict(lr=0.05, weight_decay=0, epochs=1, limits=(160, 160)))
    cue.without_negatives.update(lr=0.01)
    assert cue.learn(photos).all()
    return cue


def test_the_extent_cue_parts_touching_instances_and_joins_an_occluded_one():
    instance = torch.zeros(8, 12, dtype=torch.long)
    instance[1:5, 1:4], instance[2:7, 4:7], instance[1:3, 9:11], instance[4:6, 9:11] = 1, 2, 3, 3
    photos = [
        features(torch.eye(4)[T(kinds)[instance]], instance) for kinds in ([0, 1, 1, 2], [0, 1, 0, 0], [0, 0, 2, 0])
    ]
    seeds = trained_cue(tagged(photos, T([[1, 1], [1, 0], [0, 1]]).bool()))(photos[0], T([0, 1]))
    found = sorted(zip(seeds.labels.tolist(), seeds.boxes.tolist(), seeds.masks.sum((1, 2)).tolist()))
    assert found == [(0, [10, 10, 40, 50], 12), (0, [40, 20, 70, 70], 15), (1, [90, 10, 110, 60], 8)]


@pytest.mark.parametrize("others", [0, 1])
def test_a_class_with_no_known_negative_is_learnt_from_the_rim(others):
    kind = torch.zeros(8, 8, dtype=torch.long)
    kind[4:], kind[2:6, 1:6] = 1, 2  # sky and ground are on every image too
    photo, present = features(torch.eye(3)[kind], kind), T([[True]] + [[False]] * others)
    cue = trained_cue(tagged([photo] * len(present), present, absent=torch.zeros_like(present)))  # the others: unknown
    assert cue(photo, T([0])).boxes.tolist() == [[10, 20, 60, 60]]


def test_the_classifier_sees_a_large_set_whole_and_a_rare_class_more_often():
    present = torch.arange(6000)[:, None] < T([6000, 10])  # the second is nine times too rare
    seen = training_order(present, epochs=3, limits=(2500, 50_000)).bincount()
    assert (seen.sum(), seen[10:].min(), seen[10:].max()) == (18_000, 2, 3) and seen[:10].min() >= 8


def test_a_box_moves_from_the_patch_grid_to_the_colours_edges():
    mask, colours = np.zeros((12, 12), bool), np.zeros((3, 48, 48), np.float32)
    mask[3:8, 2:9], colours[:, 13:33, 7:34] = True, 0.5
    assert snapped_box(mask, colours, radius=12, spread=0.07) == (7, 13, 34, 33)
    mask[:], mask[4, 4] = False, True  # would be outvoted
    assert snapped_box(mask, 0 * colours, radius=12, spread=0.07) == (16, 16, 20, 20)


def test_only_a_class_too_small_for_the_classifier_gets_a_prototype_which_then_finds_it():
    present, (small, large) = torch.rand(64, 3) < 0.5, torch.eye(48)[:2]  # small, large, and not in the photos at all
    tokens = F.normalize(torch.randn(64, 1, 48) + 0.5 * torch.randn(64, 400, 48), dim=2)
    tokens[present[:, 0], 21:23], tokens[present[:, 1], 200:300] = small, large
    tokens, kind = F.normalize(tokens + 0.02 * torch.randn_like(tokens), dim=2), torch.zeros(20, 20, dtype=torch.long)
    kind[1, 1:3] = 1
    photos, source = [features(each.view(20, 20, 48), kind) for each in tokens], build("Prototypes", top_share=0.25)
    assert source.learn(tagged(photos, present)).tolist() == [True, False, False]
    assert source(photos[present[:, 0].nonzero()[0]], T([0])).boxes.tolist() == [[10, 10, 30, 20]]


def test_a_pasted_box_holds_its_objects_features_and_hides_no_other():
    def photo(left, top, right, bottom, value):
        mask = torch.zeros(20, 30, dtype=torch.bool)
        mask[top:bottom, left:right] = True
        seeds = Seeds.of(10.0 * T([[left, top, right, bottom]]), T([3]), mask[None])
        return dict(features=features(value * mask[..., None], mask.long()), seeds=seeds)

    photos = dict(large=photo(2, 2, 14, 12, 7.0), small=photo(13, 8, 17, 12, 1.0))  # too small to be copied
    paste, store = (
        PasteInstances(prob=1, min_source=4, max_anchor=8, free_sides=(3, 5), max_covered=0.3),
        SimpleNamespace(),
    )
    store.load = lambda path: photos[path]["features"]
    paste.prepare(
        Preparation(None, [dict(img_path=path) for path in photos], [store], lambda path: photos[path]["seeds"])
    )
    copies = 0
    for _ in range(20):
        pasted = paste(photos["small"])
        tokens, seeds, pairs = pasted["features"].maps["tokens"], pasted["seeds"], pasted["decoys"]
        expected = torch.zeros(20, 30)
        for number, (left, top, right, bottom) in enumerate((seeds.boxes / 10).long().tolist()):
            expected[top:bottom, left:right] = 7 if number else 1
        torch.testing.assert_close(tokens[0, 0], expected)
        assert (tokens == 1).sum() >= 16 * (1 - 0.3 * len(pairs)) and set(seeds.labels.tolist()) == {3}
        assert len(pairs) == len(seeds.boxes) - 1 and (box_iou(pairs, seeds.boxes[1:]).diag() > 0).all()
        copies += len(pairs)
    assert copies > 15 and photos["small"]["features"].maps["tokens"].max() == 1


@TASK_UTILS.register_module()
class TopLeft:
    """A source of someone's own, for the first class."""

    studied = 0

    def learn(self, photos):
        TopLeft.studied += len(photos)
        return torch.arange(photos.present.shape[1]) == 0

    def __call__(self, features, tags):
        return Seeds.of(T([[0.0, 0, 30, 20]]), tags, torch.ones_like(features.maps["tokens"][:, 0], dtype=torch.bool))


def test_each_class_gets_the_first_willing_sources_seeds_which_are_kept_until_a_tag_changes(voc, own_cache):
    cfg = small_config(DEFAULT, voc, "", {"train_dataloader.dataset.serialize_data": False})
    _, seeds, paste, flip, _ = cfg.train_dataloader.dataset.pipeline
    seeds.sources.insert(0, dict(type="TopLeft"))
    paste.prob, flip.prob = 0, 1.0
    model, dataset = MODELS.build(cfg.model).to("cpu"), DATASETS.build(cfg.train_dataloader.dataset)
    for _ in range(2):
        preparation = prepare_dataset(model, dataset)
    assert TopLeft.studied == 5
    for index, info in enumerate(preparation.infos):
        packed, kept = dataset[index], preparation.seeds(info["img_path"])
        assert sorted(set(kept.labels.tolist())) == info["tags"]
        assert kept.source.tolist() == [2 if label else 0 for label in kept.labels]
        torch.testing.assert_close(
            packed["inputs"].view.to_photo(packed["data_samples"].seeds.boxes), kept.boxes, atol=1e-3, rtol=0
        )
    dataset.data_list[4]["tags"] = [0]
    assert prepare_dataset(model, dataset).seeds(preparation.infos[4]["img_path"]).boxes.tolist() == [[0, 0, 30, 20]]
