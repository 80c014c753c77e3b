import shutil
from types import SimpleNamespace

import pytest
import torch
from helpers import small_config, write_voc
from PIL import Image

from mmicl.engine import FeatureCacheHook
from mmicl.errors import UserError
from mmicl.registry import DATASETS, MODELS

DEFAULT = "icl_dinov2-s_voc07"


def prepared(cfg, model=None):
    """The model, its test set as the hook leaves it, and how many images went through the backbone."""
    model, dataset = model or MODELS.build(cfg.model).to("cpu").eval(), DATASETS.build(cfg.test_dataloader.dataset)
    passes = []
    handle = model.backbone.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].shape[-1] != 224))
    runner = SimpleNamespace(model=model, cfg=cfg, test_dataloader=SimpleNamespace(dataset=dataset))
    FeatureCacheHook().before_test(runner)
    handle.remove()
    return model, dataset, sum(passes)


@torch.no_grad()
def predict(model, packed):
    batch = model.data_preprocessor({key: [value] for key, value in packed.items()})
    return model(**batch, mode="tensor")[0]


def test_cached_features_give_what_the_image_gives(voc, own_cache):
    cfg = small_config(DEFAULT, voc, "")
    model, cached, _ = prepared(cfg)
    live = DATASETS.build(cfg.test_dataloader.dataset)
    torch.testing.assert_close(predict(model, cached[0]), predict(model, live[0]), atol=0.02, rtol=0)

    cfg.test_dataloader.dataset.pipeline.insert(2, dict(type="mmdet.RandomFlip", prob=1.0))
    plain, mirrored = cached[0], prepared(cfg, model)[1][0]
    assert torch.equal(mirrored["inputs"].maps[0], plain["inputs"].maps[0].flip(3))
    boxes, mirrored_boxes = (each["data_samples"].proposals.bboxes for each in (plain, mirrored))
    torch.testing.assert_close(mirrored_boxes[:, 0], plain["data_samples"].img_shape[1] - boxes[:, 2])


def test_only_what_is_missing_damaged_or_stale_is_computed(scenes, tmp_path, own_cache):
    cfg = small_config(DEFAULT, write_voc(tmp_path / "voc", scenes), "")
    model, _, passes = prepared(cfg)
    assert (passes, prepared(cfg, model)[2]) == (5, 0)

    lost, cut = sorted(own_cache.glob("features/*/*"))[:2]
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:-10])
    assert prepared(cfg, model)[2] == 2

    photo = tmp_path / "voc/VOC2007/JPEGImages/000001.jpg"
    Image.open(photo).rotate(180).save(photo)
    assert prepared(cfg, model)[2] == 1

    model.backbone.fingerprint.digest += 1  # other weights
    assert prepared(cfg, model)[2] == 5
    cfg.test_dataloader.dataset.pipeline[1].scales = [(56, 56)]
    assert prepared(cfg, model)[2] == 5


@pytest.mark.parametrize(("frozen_stages", "passes"), [(1, 0), (4, 5)])
def test_a_stock_backbone_is_cached_only_when_frozen(frozen_stages, passes, voc, own_cache):
    cfg = small_config("icl_r50-fpn_voc07", voc, "", {"model.backbone.frozen_stages": frozen_stages})
    model, dataset, counted = prepared(cfg)
    assert counted == passes
    live = DATASETS.build(cfg.test_dataloader.dataset)
    torch.testing.assert_close(predict(model, dataset[1]), predict(model, live[1]), atol=0.02, rtol=0)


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
    assert not own_cache.exists()
    monkeypatch.setattr("mmicl.cache.TensorCache.require_space", lambda self, size: asked.append(size))
    prepared(cfg)
    assert asked == [pytest.approx(sum(file.stat().st_size for file in own_cache.glob("features/*/*")), rel=0.05)]
