"""fit loses no file, says what it does, and leaves its host alone."""

import json
import logging
import multiprocessing
import os
import random
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import DEFAULT, STORED, mmicl
from mmengine.registry import DefaultScope, init_default_scope
from PIL import Image

from mmicl.apis import Detector, fit
from mmicl.datasets import RoundSampler
from mmicl.engine import recipe
from mmicl.errors import UserError
from mmicl.io.tags import TaggedPhotos
from mmicl.models import TagDetector

fit_module = sys.modules["mmicl.apis.fit"]


@pytest.fixture
def command(scenes, tmp_path, quick_fit):
    return "fit", scenes, "--tags", scenes / "tags.csv", "--out", tmp_path / "run", "--size", 224


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def fail(error):
    def failing(*args):
        raise error

    return failing


def test_an_interrupted_overwrite_leaves_the_earlier_run_whole(command, tmp_path, monkeypatch):
    assert mmicl(*command) == 0
    before = contents(tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(TagDetector, "loss", fail(KeyboardInterrupt))
        assert mmicl(*command, "--seed", 1, "--overwrite") == 130
    assert contents(tmp_path / "run") == before
    assert mmicl(*command, "--seed", 1, "--overwrite") == 0
    assert [name for name, content in contents(tmp_path / "run").items() if content == before[name]] == ["train.json"]


def test_a_crash_in_the_report_keeps_the_model_and_only_the_same_command_carries_on(command, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(fit_module, "write_report", fail(ZeroDivisionError))
        mmicl(*command)
    assert Detector(tmp_path / "run" / "model.pth").classes == ["face", "flower", "house"]
    assert mmicl(*command, "--seed", 1) == 1

    config = (tmp_path / "run" / "config.py").read_bytes()
    (tmp_path / "run" / "config.py").write_text("edited")
    assert mmicl(*command) == 1 and (tmp_path / "run" / "config.py").read_text() == "edited"
    (tmp_path / "run" / "config.py").write_bytes(config)
    monkeypatch.setattr(TagDetector, "loss", fail(AssertionError("trained again")))
    assert mmicl(*command) == 0 and (tmp_path / "run" / "report.html").exists()
    assert mmicl(*command) == 1


def test_one_unreadable_photo_among_many_is_named_and_left_out(tmp_path, capsys):
    (tmp_path / "cat").mkdir()
    for number in range(30):
        Image.new("L", (8, 8), number).save(tmp_path / "cat" / f"{number}.png")
    for number, status in enumerate((0, 1)):
        (tmp_path / "dog").mkdir(exist_ok=True)
        (tmp_path / "dog" / f"{number}.png").write_text(f"not a photo {number}")
        assert mmicl("fit", tmp_path, "--dry-run") == status
        printed = "".join(capsys.readouterr())
        assert f"dog/{number}.png: not a JPEG" in printed and ("Classes: 1\n" in printed) == (status == 0)


def test_a_long_strip_a_latin1_name_and_a_tiny_size_give_a_model_and_a_report(scenes, tmp_path, quick_fit, capsys):
    for name in ("cat", "dog"):
        (tmp_path / "photos" / name).mkdir(parents=True)
    Image.effect_noise((20_000, 3), 50).save(tmp_path / "photos" / "dog" / "strip.jpg")
    shutil.copy(scenes / "synthetic-0-000.jpg", tmp_path / "photos" / "cat" / os.fsdecode(b"caf\xe9.jpg"))
    assert mmicl("fit", tmp_path / "photos", "--out", tmp_path / "run", "--size", 112) == 0
    printed = capsys.readouterr()
    assert "seen at 224 pixels, not 112" in printed.out and "%|" not in printed.err
    names = [each["file_name"] for each in json.loads((tmp_path / "run" / "boxes.json").read_bytes())["images"]]
    assert all((tmp_path / "photos" / name).exists() for name in names) and len(names) == 2
    detect = "detect", tmp_path / "run" / "model.pth", tmp_path / "photos", "--score-thr", 0
    assert mmicl(*detect, "--draw", tmp_path / "drawn", "--out", tmp_path / "voc", "--format", "voc") == 0


@pytest.mark.parametrize(("photos", "seen"), [(1, 2500), (730, 2500), (5011, 15_033), (200_000, 50_000)])
def test_training_sees_as_many_photos_as_the_manual_says_with_checkpoints_on_the_way(photos, seen):
    tagged = TaggedPhotos(["dog"], {Path(str(i)): [0] for i in range(photos)}, {}, [])
    cfg = recipe.adapted_config(tagged, size=504, backbone=None, seed=0)
    sampler, drawn = RoundSampler(dataset=range(photos), photos=cfg.train_dataloader.sampler.photos), []
    for epoch in range(cfg.train_cfg.max_epochs):
        sampler.set_epoch(epoch)
        drawn += sampler
    assert 0 <= len(drawn) - seen < 10 and len(sampler) <= 2500 and cfg.default_hooks.checkpoint.interval == 1
    assert np.ptp(np.bincount(drawn, minlength=photos)) <= 1


def host_state():
    return (
        (dict(os.environ), sys.excepthook, logging.raiseExceptions, list(warnings.filters), torch.get_num_threads()),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        (multiprocessing.get_start_method(allow_none=True), DefaultScope.get_current_instance().scope_name),
    )


def test_the_python_interface_leaves_its_host_as_it_was(scenes, tmp_path, quick_fit, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(logging, "raiseExceptions", True)
    monkeypatch.setattr("mmicl.process.ctypes", None)  # the allocator cannot be read back
    init_default_scope("mmdet")
    multiprocessing.set_start_method(None, force=True)
    before = host_state()
    result = fit(scenes, tags=scenes / "tags.csv", out=tmp_path, size=224)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: Detector(result.model)(STORED / "astronaut.jpg").pred_instances, range(4)))
    assert host_state() == before
    torch.testing.assert_close([each.scores for each in found], [found[0].scores] * 4)


@pytest.mark.parametrize(
    "arguments", [("detect", DEFAULT, "."), ("propose", "."), ("search", "brivl_dinov2-s_flickr8k", ".", "a flag")]
)
def test_no_command_replaces_a_file_unasked(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (500, 20)).save("a.jpg")
    Path("mine.json").write_text("mine")
    assert mmicl(*arguments, "--out", "mine.json") == 1 and Path("mine.json").read_text() == "mine"
    assert "--overwrite" in capsys.readouterr().err
    assert mmicl(*arguments, "--out", "a.jpg/b.json") == 1 and "not a folder" in capsys.readouterr().err
    assert mmicl(*arguments, "--out", "mine.json", "--overwrite") == 0 and json.loads(Path("mine.json").read_text())


def test_a_drawing_replaces_only_a_drawing_and_other_formats_are_counted(tmp_path, capsys):
    (tmp_path / "cats").mkdir()
    for name in ("a.jpg", "cats/a.jpg", "b.dng"):
        Image.new("RGB", (500, 20)).save(tmp_path / name, "JPEG")
    before = contents(tmp_path / "cats")
    for photos in (tmp_path, tmp_path / "a.jpg"):
        assert mmicl("detect", DEFAULT, photos, "--draw", tmp_path / "cats", "--overwrite") == 1
    assert contents(tmp_path / "cats") == before
    for _ in range(2):
        capsys.readouterr()
        assert mmicl("detect", DEFAULT, tmp_path, "--draw", tmp_path / "drawn", "--overwrite") == 0
    printed = capsys.readouterr().err
    assert (
        "Photos: 2." in printed and "Skipped 2 photos that mmicl drew" in printed and "not read: 1\n  b.dng" in printed
    )


def test_a_backbone_that_is_no_plain_vit_is_refused_at_once(scenes, tmp_path):
    with pytest.raises(UserError, match="resnet18 is not a plain ViT"):
        fit(scenes, tags=scenes / "tags.csv", out=tmp_path, backbone="resnet18")


def test_a_second_run_in_one_process_keeps_to_its_own_folder(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "MIN_SEEN", 8)
    for name in "ab":
        log = fit(scenes, tags=scenes / "tags.csv", out=tmp_path / name, size=224).log
        assert log.is_relative_to(tmp_path / name) and "<polyline" in (tmp_path / name / "report.html").read_text()
        shutil.rmtree(tmp_path / name)
