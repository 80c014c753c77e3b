"""The exported file beside the model that it came from, at small sizes."""

import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import timm
import torch
from helpers import DEFAULT, ICL, ROOT, STORED, mmicl
from mmengine import Config
from PIL import Image
from safetensors.torch import save_file

from mmicl.apis import Detector, export
from mmicl.datasets import ResizeView
from mmicl.engine.model_file import load_model, save_model
from mmicl.errors import UserError
from mmicl.export import graph
from mmicl.export.check import open_session, run_session
from mmicl.export.pixels import resized_part, view_shape
from mmicl.io.images import Photo, read_photo
from mmicl.ops.boxes import pairwise_iou
from mmicl.registry import MODELS
from mmicl.zoo import find_model

PHOTO = STORED / "astronaut.jpg"
THRESHOLDS = [number / 40 for number in range(20)]


def variant(path, size, divisor=14, **backbone):
    """The zoo's model at another size. On another backbone it has random weights."""
    checkpoint, model, pipeline = load_model(find_model(DEFAULT))
    pipeline[1].update(scales=[(size, size)], divisor=divisor)
    model.backbone.update(backbone)
    model.test_cfg.max_per_img = 30
    weights = MODELS.build(model).state_dict() if "arch" in backbone else checkpoint["state_dict"]
    cfg = Config(dict(default_scope="mmicl", model=model, test_dataloader=dict(dataset=dict(pipeline=pipeline))))
    save_model(path, weights, cfg, checkpoint["meta"]["dataset_meta"]["classes"], THRESHOLDS)
    return path


def assert_finds_the_same(model, exported, shapes, *, count=3, iou=0.9, slack=0.02):
    detector, session = Detector(model, device="cpu"), open_session(exported)
    for shape in shapes:
        pixels = np.asarray(Image.fromarray(read_photo(PHOTO).pixels).resize(shape[::-1]))
        expected, found = detector(pixels).pred_instances[:count], run_session(session, pixels)
        assert count <= len(found) <= 30 and (found.scores.diff() <= 0).all()
        torch.testing.assert_close(found.scores[:count], expected.scores, atol=slack, rtol=0)
        overlaps = pairwise_iou(expected.bboxes, found.bboxes) * (expected.labels[:, None] == found.labels)
        assert overlaps.amax(1).min() > iou


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    model = variant(tmp_path_factory.mktemp("export") / "model.pth", 210, tile=10)
    assert mmicl("export", model, "--out", model.with_suffix(".onnx")) == 0
    return model


@pytest.mark.parametrize("shape", [(1, 1), (50, 37), (130, 150), (333, 1001)])
def test_resizing_is_within_a_level_of_opencvs(shape):
    image, resize = (
        np.random.randint(256, size=(*shape, 3), dtype=np.uint8),
        ResizeView(scales=[(112, 112)], divisor=14),
    )
    size = view_shape(torch.from_numpy(image), resize)
    ours = resized_part(torch.from_numpy(image), size, [torch.arange(side) for side in size.tolist()])
    torch.testing.assert_close(ours, resize.view(Photo.whole(image), (112, 112)).float(), atol=1, rtol=0)


def test_tiles_of_any_number_give_the_models_boxes(tiled, float32):
    assert_finds_the_same(tiled, tiled.with_suffix(".onnx"), [(210, 210), (140, 210), (840, 616), (28, 210)])
    boxes = run_session(open_session(tiled.with_suffix(".onnx")), np.zeros((1, 1, 3), np.uint8)).bboxes
    assert len(boxes) and boxes.min() >= 0 and boxes.max() <= 1


def test_the_manuals_lines_run_without_torch(tiled):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "export.md").read_text(), re.DOTALL)[1]
    (tiled.parent / "photo.jpg").write_bytes(PHOTO.read_bytes())
    barred = "import sys; sys.modules.update(dict.fromkeys(['torch', 'mmcv', 'mmicl', 'onnx', 'cv2']))\n"
    printed = subprocess.check_output([sys.executable, "-c", barred + code], cwd=tiled.parent, text=True)
    assert "person" in printed
    metadata = {each.key: json.loads(each.value) for each in onnx.load(tiled.with_suffix(".onnx")).metadata_props}
    assert (metadata["classes"][14], metadata["thresholds"]) == ("person", THRESHOLDS)


def test_int8_is_a_third_of_the_size_and_finds_the_person(tiled, tmp_path):
    export(tiled, tmp_path / "a.onnx", int8=True)
    assert (tmp_path / "a.onnx").stat().st_size < tiled.with_suffix(".onnx").stat().st_size / 3
    assert_finds_the_same(tiled, tmp_path / "a.onnx", [(210, 210)], count=1, iou=0.8, slack=0.1)


def test_another_vit_exports_and_a_wrong_graph_is_not_written(tmp_path, monkeypatch, float32):
    save_file(timm.create_model("test_vit").state_dict(), weights := tmp_path / "vit.safetensors")
    model = variant(tmp_path / "model.pth", 128, 16, arch="test_vit", weights=str(weights))
    with monkeypatch.context() as patch:  # as on a CPU that has it
        patch.setattr("mmicl.features.backbones.vit.fast_dtype", lambda device: torch.bfloat16)
        export(model, tmp_path / "a.onnx")
    assert_finds_the_same(model, tmp_path / "a.onnx", [(96, 128)], count=1, iou=0.8, slack=0.001)
    monkeypatch.setattr(graph, "clip_boxes", lambda boxes, size: boxes / 3)
    with pytest.raises(UserError, match="does not find what"):
        export(model, tmp_path / "b.onnx")
    assert not (tmp_path / "b.onnx").exists()


def test_it_says_why_not(tiled, tmp_path, capsys):
    assert mmicl("export", ICL, "--out", tmp_path / "a.onnx") == 1 and "region grouping" in capsys.readouterr().err
    assert mmicl("export", tiled, "--out", tiled.with_suffix(".onnx")) == 1 and "--overwrite" in capsys.readouterr().err
