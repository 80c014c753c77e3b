"""The sources of seeds, the stage that keeps them, and pasting."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import DEFAULT, small_config
from mmdet.datasets.transforms import RandomFlip
from torchvision.ops import box_iou

from mmicl.engine.stages import prepare_dataset
from mmicl.features import Features, PackTaggedInputs, Preparation, View
from mmicl.registry import DATASETS, MODELS, TASK_UTILS
from mmicl.seeds import CropAroundSeeds, PasteInstances, Seeds, TaggedFeatures
from mmicl.seeds.outline import snapped_box
from mmicl.seeds.picking import box_contrast

T = torch.tensor
ROCK, BIRD, FISH, BODY, HORNS = range(1, 6)
LOOKS, SALIENT = torch.eye(16), F.pad(T([0, 0, 1, 1, 0.6, 1]), (0, 10))
LOOKS[HORNS, BODY] = 0.8


def build(name, **changes):
    sources = small_config(DEFAULT, "", "").train_dataloader.dataset.pipeline[1].sources
    return TASK_UTILS.build(next(each for each in sources if each.type == f"mmicl.{name}") | changes)


def features(tokens, instances):
    """From (H, W, D) tokens and the number of each cell's instance, which has its own keys and grey. Stride 10."""
    colours = instances.float().repeat_interleave(4, 0).repeat_interleave(4, 1)[..., None].expand(-1, -1, 3)
    maps = dict(tokens=tokens, keys=F.one_hot(instances, 8).float(), colours=colours)
    shape = 10 * tokens.shape[0], 10 * tokens.shape[1]
    return Features({name: cells.movedim(2, 0)[None] for name, cells in maps.items()}, View(shape, shape))


def tagged(photos, present, salient, absent=None):
    """``salient`` is the direction of the tokens that the backbone attends to."""
    store = SimpleNamespace(
        load=lambda index, **_: photos[index],
        attention=lambda indices: [(photos[index].cells("tokens") @ salient).exp() for index in indices],
        cache=SimpleNamespace(keys=range(len(photos))),
        device=torch.device("cpu"),
    )
    return TaggedFeatures(store, range(len(photos)), present, ~present if absent is None else absent)


def painted(*things, scene=0, side=24):
    """A photo of (kind, left, top, right, bottom) things, the later on top. Each kind is an axis of the tokens."""
    kind, instance = torch.full((side, side), scene), torch.zeros(side, side, dtype=torch.long)
    for number, (value, left, top, right, bottom) in enumerate(things, 1):
        kind[top:bottom, left:right], instance[top:bottom, left:right] = value, number
    return features(LOOKS[kind] + 0.05 * torch.randn(side, side, len(LOOKS)), instance)


def boxes_of(cue, photo, *tags):
    seeds = cue(photo, T(tags))
    return sorted([label, *box] for label, box in zip(seeds.labels.tolist(), (seeds.boxes / 10).round().tolist()))


def learnt(photos, tags, absent=None):
    cue = build("ExtentCue")
    assert cue.learn(tagged(photos, T(tags).bool(), SALIENT, absent)).all()
    return cue


def test_the_extent_cue_parts_touching_instances():
    photos = [painted((BIRD, 2, 2, 9, 10), (BIRD, 9, 4, 17, 12), (FISH, 4, 15, 14, 22)), painted((BIRD, 5, 5, 14, 14))]
    cue = learnt([*photos, painted((FISH, 3, 3, 12, 12))] * 6, [[1, 1], [1, 0], [0, 1]] * 6)
    assert boxes_of(cue, photos[0], 0, 1) == [[0, 2, 2, 9, 10], [0, 9, 4, 17, 12], [1, 4, 15, 14, 22]]


def test_a_scene_that_gives_the_tag_away_does_not_stand_in_for_the_object():
    photos = [painted((BIRD, 8, 8, 14, 14), scene=ROCK), painted((FISH, 3, 3, 10, 10))]
    assert boxes_of(learnt(photos * 8, [[1, 0], [0, 1]] * 8), photos[0], 0) == [[0, 8, 8, 14, 14]]


@pytest.mark.parametrize("cows", ["none", "a class", "negatives"])
def test_a_similar_class_does_not_shrink_an_object_to_what_tells_them_apart(cows):
    buffalo, cow = painted((BODY, 4, 6, 20, 18), (HORNS, 4, 6, 9, 11)), painted((BODY, 4, 6, 20, 18))
    buffalo.maps["keys"][:, 2], buffalo.maps["keys"][:, 1] = 0, buffalo.maps["keys"][:, 1:].sum(1)  # one instance
    photos, tags = [buffalo, painted((FISH, 3, 3, 10, 10))] * 8, [[1, 0, 0], [0, 1, 0]] * 8
    count = 8 * (cows != "none")
    cue = learnt(photos + [cow] * count, tags + [[0, 0, cows == "a class"]] * count)
    assert boxes_of(cue, buffalo, 0) == [[0, 4, 6, 20, 18]]


def test_a_mark_on_a_salient_thing_that_the_negatives_show_too_is_found_and_not_the_thing():
    photos = [painted((BIRD, 4, 4, 14, 14), (ROCK, x, 6, x + 3, 9)) for x in range(5, 11)] * 2
    cue = learnt(photos + [painted((BIRD, 4, 4, 14, 14)) for _ in range(12)], [[1]] * 12 + [[0]] * 12)
    assert boxes_of(cue, photos[0], 0) == [[0, 5, 6, 8, 9]]


@pytest.mark.parametrize("others", [0, 1])
def test_a_class_with_no_known_negative_is_the_salient_thing(others):
    photo, tags = painted((ROCK, 0, 12, 24, 24), (BIRD, 3, 6, 15, 18)), [[1]] + [[0]] * others
    cue = learnt([photo] * len(tags), tags, absent=torch.zeros(len(tags), 1).bool())  # the others: unknown
    assert boxes_of(cue, photo, 0) == [[0, 3, 6, 15, 18]]


def test_small_objects_are_picked_one_by_one_on_a_map_of_several_tiles_and_an_empty_tile_gets_none():
    things = [(BIRD, x, y, x + 2, y + 2) for x, y in ((3, 3), (7, 3), (15, 18))]
    cue = learnt([painted(*things), painted()] * 8, [[1], [0]] * 8)
    things += [(BIRD, 44, 70, 46, 72)]  # across the middle
    assert cue.picked.all() and boxes_of(cue, painted(*things, side=90), 0) == sorted([0, *each[1:]] for each in things)


def test_the_contrast_of_a_box_is_its_mean_less_that_of_its_ring():
    strength = torch.rand(12, 12, 1)
    ring = (strength[2:8, 1:10].sum() - strength[3:7, 2:9].sum()) / (54 - 28)
    found = box_contrast(strength, T([[2.0, 3, 9, 7]]), margin=0.1, ring_weight=0.5)
    torch.testing.assert_close(found[0, 0], strength[3:7, 2:9].mean() - 0.5 * ring)


def test_a_window_keeps_its_seeds_on_their_cells():
    photo = painted((BIRD, 40, 50, 44, 53), (FISH, 2, 2, 5, 5), side=70)
    seeds = Seeds.of_boxes(photo, T([[400.0, 500, 440, 530], [20, 20, 50, 50]]), T([BIRD, FISH]))
    blank = np.broadcast_to(np.uint8(0), (700, 700, 3))
    for _ in range(10):
        results = CropAroundSeeds(side=30, prob=1)(dict(features=photo, seeds=seeds, img=blank))
        packed = PackTaggedInputs()(RandomFlip(prob=0.5)(results))
        kinds, (box,), (label,) = packed["inputs"].cells("tokens").argmax(2), *packed["data_samples"].seeds[:2]
        rows, columns = (kinds == label).nonzero().T
        assert kinds.shape == (30, 30)
        assert (box / 10).tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_a_box_moves_from_the_patch_grid_to_the_colours_edges():
    mask, colours = np.zeros((12, 12), bool), np.zeros((3, 48, 48), np.float32)
    mask[3:8, 2:9], colours[:, 13:33, 7:34] = True, 0.5
    assert snapped_box(mask, colours, radius=12, spread=0.07) == (7, 13, 34, 33)
    mask[:], mask[4, 4] = False, True  # would be outvoted
    assert snapped_box(mask, 0 * colours, radius=12, spread=0.07) == (16, 16, 20, 20)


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
        assert kept.source.tolist() == [1 if label else 0 for label in kept.labels]
        torch.testing.assert_close(
            packed["inputs"].view.to_photo(packed["data_samples"].seeds.boxes), kept.boxes, atol=1e-3, rtol=0
        )
    dataset.data_list[4]["tags"] = [0]
    assert prepare_dataset(model, dataset).seeds(preparation.infos[4]["img_path"]).boxes.tolist() == [[0, 0, 30, 20]]
