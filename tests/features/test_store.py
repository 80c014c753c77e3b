import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from helpers import DEFAULT, ICL, small_config, write_voc
from PIL import Image

from mmicl.cache import shrink_cache
from mmicl.cli.main import main
from mmicl.engine.stages import prepare_dataset
from mmicl.errors import UserError
from mmicl.features import View
from mmicl.registry import DATASETS, MODELS


def prepared(cfg, model=None):
    """The model, its test set once it is prepared, and how many images went through the backbone."""
    model, dataset = model or MODELS.build(cfg.model).to("cpu").eval(), DATASETS.build(cfg.test_dataloader.dataset)
    passes, encode = [], model.encode
    model.encode = lambda image, *args, **kwargs: (
        passes.append(image.shape[-1] != 224) or encode(image, *args, **kwargs)
    )
    steps = list(dataset.pipeline.transforms)
    prepare_dataset(model, dataset)
    del model.encode
    assert dataset.pipeline.transforms == steps
    return model, dataset, sum(passes)


@torch.no_grad()
def assert_stored_maps_are_the_images(cfg, model, stored):
    live = DATASETS.build(cfg.test_dataloader.dataset)[1]
    image, sample = model.data_preprocessor.normalise(live["inputs"]), live["data_samples"]
    expected, found = model.features(image, sample), stored[1]["inputs"]
    assert (found.view.scale, found.view.photo_shape) == (expected.view.scale, expected.view.photo_shape)
    assert found.levels[0].float().std() > 0
    torch.testing.assert_close(found.maps, expected.maps, atol=0.02, rtol=0.02)
    return sample


def test_the_store_gives_the_maps_and_proposals_that_the_image_gives(voc, own_cache):
    cfg = small_config(ICL, voc, "")
    model, stored, _ = prepared(cfg)
    live = assert_stored_maps_are_the_images(cfg, model, stored)
    plain = stored[1]
    torch.testing.assert_close(plain["data_samples"].proposals.bboxes, live.proposals.bboxes, atol=0.01, rtol=0)
    assert [plain["inputs"].stride(name) for name in ("tokens", "keys", "colours")] == [14, 14, 3.5]

    cfg.test_dataloader.dataset.pipeline.insert(-1, dict(type="mmdet.RandomFlip", prob=1.0))
    mirrored = prepared(cfg, model)[1][1]
    assert torch.equal(mirrored["inputs"].maps["tokens"], plain["inputs"].maps["tokens"].flip(3))
    assert mirrored["inputs"].view == View.of(mirrored["data_samples"])
    boxes, mirrored_boxes = (each["data_samples"].proposals.bboxes for each in (plain, mirrored))
    torch.testing.assert_close(mirrored_boxes[:, 0], plain["data_samples"].img_shape[1] - boxes[:, 2])


def test_only_what_is_missing_damaged_or_stale_is_computed(scenes, tmp_path, own_cache):
    cfg = small_config(ICL, write_voc(tmp_path / "voc", scenes), "")
    model, _, passes = prepared(cfg)
    assert (passes, prepared(cfg, model)[2]) == (5, 0)

    lost, cut = sorted(own_cache.glob("features/*/*"))[:2]
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:-10])
    assert prepared(cfg, model)[2] == 2

    photo = tmp_path / "voc/VOC2007/JPEGImages/000001.jpg"
    Image.open(photo).rotate(180).save(photo)
    assert prepared(cfg, model)[2] == 1

    model.grouping.max_proposals = 3  # other proposals need no new features
    _, dataset, passes = prepared(cfg, model)
    assert (len(dataset[0]["data_samples"].proposals), passes) == (3, 0)
    model.backbone.fingerprint.digest += 1  # other weights
    assert prepared(cfg, model)[2] == 5
    cfg.test_dataloader.dataset.pipeline[1].scales.append((56, 56))
    assert prepared(cfg, model)[2] == 5


def test_a_stock_backbones_maps_are_stored_only_if_it_is_frozen(voc, own_cache):
    cfg = small_config("icl_r50-fpn_voc07", voc, "")
    cfg.test_dataloader.dataset.pipeline[2].type = "mmicl.LoadFeatures"
    with pytest.raises(UserError, match="needs a frozen backbone"):
        prepared(cfg)
    cfg.model.backbone.frozen_stages = 4
    model, dataset, _ = prepared(cfg)
    assert_stored_maps_are_the_images(cfg, model, dataset)


@pytest.mark.parametrize("place", [1, 2])
def test_a_step_that_stored_features_cannot_follow_is_refused(place, voc):
    cfg = small_config(DEFAULT, voc, "")
    cfg.test_dataloader.dataset.pipeline.insert(place, dict(type="mmdet.RandomCrop", crop_size=(30, 30)))
    with pytest.raises(UserError, match="LoadFeatures"):
        prepared(cfg)[1][0]


def test_all_unreadable_images_are_named_at_once(scenes, tmp_path):
    folder = write_voc(tmp_path, scenes) / "VOC2007" / "JPEGImages"
    (folder / "000001.jpg").unlink()
    (folder / "000003.jpg").write_bytes((folder / "000002.jpg").read_bytes()[:2000])
    with pytest.raises(UserError, match=r"Replace them.*\n.*000001.jpg: No such file.*\n.*000003.jpg: .*truncated"):
        prepared(small_config(DEFAULT, tmp_path, ""))


def test_the_disk_needed_is_known_before_any_work(voc, own_cache, monkeypatch):
    cfg, asked = small_config(DEFAULT, voc, ""), []
    with monkeypatch.context() as patch, pytest.raises(UserError, match="MMICL_CACHE"):
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
        prepared(cfg)
    assert not (own_cache / "features").exists()
    monkeypatch.setattr("mmicl.features.photo_cache.make_room", asked.append)
    prepared(cfg)
    assert asked == [pytest.approx(sum(file.stat().st_size for file in own_cache.glob("features/*/*")), rel=0.05)]


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago_and_nothing_foreign(
    voc, own_cache, monkeypatch, capsys
):
    cfg = small_config(DEFAULT, voc, "")
    model = prepared(cfg)[0]
    old = sorted(own_cache.glob("features/*/*"))
    (mine := own_cache / "features" / "notes.txt").write_text("mine")
    for age, file in enumerate([mine, *old]):
        os.utime(file, (age, age))
    monkeypatch.setenv("MMICL_CACHE_GB", str(7.5 * old[0].stat().st_size / 1e9))
    model.backbone.fingerprint.digest += 1
    prepared(cfg, model)
    assert [file.exists() for file in old] == [False, False, False, True, True]
    assert main(["cache"]) == 0 and "features" in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert [file for file in own_cache.glob("features/**/*") if file.is_file()] == [mine]


def test_what_a_long_run_has_used_stays_until_that_run_ends(own_cache):
    (entry := own_cache / "features" / "recipe" / ("a" * 64)).parent.mkdir(parents=True)
    entry.write_text("used long ago, by a run that began before")
    os.utime(entry, (2000, 2000))
    with FileLock(own_cache / "runs" / f"1000-{'0' * 32}.lock"):
        shrink_cache(0)
        assert entry.exists()
    shrink_cache(0)
    assert not entry.exists()
