"""fit, detect and propose as a user runs them, on one small run."""

import json
import pickle
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from helpers import DEFAULT, assert_same_weights, mmicl
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdet.datasets import CocoDataset
from mmdet.datasets.transforms import LoadProposals
from PIL import Image
from pycocotools.coco import COCO
from torchvision.ops import box_convert, box_iou

from mmicl.apis import Detector, fit
from mmicl.datasets.synthetic import write_scenes
from mmicl.engine import recipe
from mmicl.errors import UserError
from mmicl.models import TagDetector

# Awkward, and in the same order as the names that they replace.
NAMES = {"face": "../x", "flower": "<b>{{fileDirname}}", "house": "a'b$猫"}


def rename(file):
    text = file.read_text(encoding="utf-8")
    for old, new in NAMES.items():
        text = text.replace(old, new)
    file.write_text(text, encoding="utf-8")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    write_scenes(home / "photos", count=60, seed=0)
    write_scenes(home / "new", count=12, seed=1)
    rename(home / "photos" / "tags.csv")
    rename(home / "new" / "boxes.json")
    return home


@pytest.fixture(scope="module")
def run(home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipe, "MIN_SEEN", 1200)
        tags, val = home / "photos" / "tags.csv", home / "new" / "boxes.json"
        return fit(home / "photos", tags=tags, val=val, out=home / "run", size=224)


@pytest.fixture(scope="module")
def detector(run):
    return Detector(run.model)


def test_fit_learns_boxes_from_tags(run, home):
    assert run.metrics["mAP"] > 0.5
    found, truth = COCO(home / "run" / "boxes.json"), COCO(home / "photos" / "boxes.json")
    assert [each["name"] for each in found.cats.values()] == list(NAMES.values())
    for image in truth.imgs:
        tags = {each["category_id"] + 1 for each in truth.imgToAnns[image]}
        assert {each["category_id"] for each in found.imgToAnns[image + 1]} == tags


def test_tags_stay_text(run, home):
    report = (home / "run" / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;{{fileDirname}}" in report and "<b>{{" not in report
    assert "http:" not in report and "https:" not in report
    assert report.count("<polyline") == 4 and report.count("Most confident") == 3
    assert "fileDirname" not in (home / "run" / "config.py").read_text()
    assert str(home).encode() not in run.model.read_bytes()


def test_a_finished_run_and_foreign_files_are_not_overwritten(run, home, tmp_path, capsys):
    before = run.model.read_bytes()
    (tmp_path / "boxes.json").write_text("mine")
    for out in (home / "run", tmp_path):
        assert mmicl("fit", home / "photos", "--tags", home / "photos" / "tags.csv", "--out", out) == 1
        assert "--overwrite" in capsys.readouterr().err
    assert (run.model.read_bytes(), (tmp_path / "boxes.json").read_text()) == (before, "mine")


def test_an_interrupted_fit_carries_on_to_the_weights_that_mim_trains(scenes, tmp_path, monkeypatch, quick_fit):
    monkeypatch.setattr(recipe, "MIN_SEEN", 24)
    monkeypatch.setattr(recipe, "ROUND", 8)  # three epochs of two steps
    steps, loss = [], TagDetector.loss

    def interrupted(*args):
        steps.append(None)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return loss(*args)

    monkeypatch.setattr(TagDetector, "loss", interrupted)
    command = "fit", scenes, "--tags", scenes / "tags.csv", "--out", tmp_path / "run", "--size", 224
    assert (mmicl(*command), mmicl(*command)) == (130, 0)
    assert len(steps) == 4 + 4

    mmdet = packages_distributions()["mmdet"][0]  # the fork has another name
    mim = [Path(sys.executable).with_name("mim"), "train", mmdet, tmp_path / "run" / "config.py", "--gpus", "0"]
    subprocess.run([*mim, "--work-dir", tmp_path / "again"], check=True, capture_output=True)
    again = torch.load((tmp_path / "again" / "last_checkpoint").read_text())
    assert_same_weights(again["state_dict"], torch.load(tmp_path / "run" / "model.pth")["state_dict"])


def test_a_dry_run_names_every_bad_photo_and_writes_nothing(scenes, tmp_path, capsys):
    photos = shutil.copytree(scenes, tmp_path / "photos")
    command = "fit", photos, "--tags", photos / "tags.csv", "--out", tmp_path / "run", "--dry-run"
    assert mmicl(*command) == 0
    assert "Photos: 5" in capsys.readouterr().out
    (photos / "synthetic-0-001.jpg").unlink()
    (photos / "synthetic-0-003.jpg").write_text("not a photo")
    assert mmicl(*command) == 1
    error = capsys.readouterr().err
    assert "synthetic-0-001.jpg: not found" in error and "synthetic-0-003.jpg: not a JPEG" in error
    assert not (tmp_path / "run").exists()


def test_every_python_interface_finds_the_same(detector, run, home):
    path = home / "new" / "synthetic-1-000.jpg"
    picture = Image.open(path)
    array = np.ascontiguousarray(np.asarray(picture)[:, :, ::-1])
    expected = detector(path, score_thr=0.3).pred_instances
    assert len(expected) > 0
    stock = init_detector(str(home / "run" / "config.py"), str(run.model), device="cpu")
    inferencer = DetInferencer(weights=str(run.model), device="cpu", show_progress=False)
    samples = [
        *detector([str(path), picture, array]),
        *(inference_detector(stock, image) for image in (str(path), array)),
        *inferencer(str(path), return_datasamples=True)["predictions"],
    ]
    for sample in samples:
        torch.testing.assert_close(sample.pred_instances.bboxes[0], expected.bboxes[0], atol=3, rtol=0)
        assert sample.pred_instances.labels[0] == expected.labels[0]


def test_a_large_jpeg_gives_the_boxes_of_its_full_decoding(detector, home, tmp_path):
    Image.open(home / "new" / "synthetic-1-000.jpg").resize((2803, 2245)).save(tmp_path / "large.jpg", quality=95)
    reduced, full = detector([tmp_path / "large.jpg", Image.open(tmp_path / "large.jpg")])
    assert (reduced.ori_shape, reduced.scale_factor) == (full.ori_shape, full.scale_factor)
    assert box_iou(reduced.pred_instances.bboxes[:1], full.pred_instances.bboxes[:4]).max() > 0.85


def test_tags_limit_the_classes_and_each_keeps_a_box(detector, home):
    found = detector(home / "new" / "synthetic-1-000.jpg", score_thr=1, tags=["A'B$猫", "../x"]).pred_instances
    assert sorted(found.labels.tolist()) == [0, 2]
    with pytest.raises(UserError, match="does not know unicorn"):
        detector(np.zeros((9, 9), np.uint8), tags=["unicorn"])


@pytest.mark.parametrize("shape", [(1, 1), (10, 10), (3, 4000)])
def test_tiny_and_thin_images(detector, shape):
    boxes = detector(np.random.randint(255, size=shape, dtype=np.uint8)).pred_instances.bboxes
    assert len(boxes) and (boxes >= 0).all() and (boxes <= torch.tensor(shape[::-1] * 2)).all()


def test_the_three_formats_agree_and_a_bad_photo_loses_nothing(run, home, tmp_path, capsys):
    photos = tmp_path / "photos"
    (photos / "trip").mkdir(parents=True)
    shutil.copy(home / "new" / "synthetic-1-000.jpg", photos / "trip" / "a.jpg")
    (photos / "bad.jpg").write_text("not a photo")
    assert mmicl("detect", run.model, photos, "--out", tmp_path / "a.json", "--draw", tmp_path / "drawn") == 1
    assert "bad.jpg" in capsys.readouterr().err
    assert Image.open(tmp_path / "drawn" / "trip" / "a.jpg").size == (280, 224)
    for kind in ("voc", "yolo"):
        mmicl("detect", run.model, photos, "--out", tmp_path / kind, "--format", kind)

    stock = CocoDataset(
        ann_file=str(tmp_path / "a.json"),
        data_prefix=dict(img=str(photos)),
        metainfo=dict(classes=list(NAMES.values())),
    )
    info = stock.get_data_info(0)
    assert Path(info["img_path"]).is_file()
    box, label = info["instances"][0]["bbox"], info["instances"][0]["bbox_label"]
    first = ElementTree.parse(tmp_path / "voc" / "trip" / "a.xml").find("object")
    assert [int(side.text) for side in first.find("bndbox")] == pytest.approx(np.add(box, [1, 1, 0, 0]), abs=0.51)
    number, x, y, w, h = map(float, (tmp_path / "yolo" / "trip" / "a.txt").read_text().split()[:5])
    assert [(x - w / 2) * 280, (y - h / 2) * 224, (x + w / 2) * 280, (y + h / 2) * 224] == pytest.approx(box, abs=0.02)
    names = (tmp_path / "yolo" / "classes.txt").read_text(encoding="utf-8").splitlines()
    assert first.findtext("name") == names[int(number)] == names[label]

    assert mmicl("detect", run.model, photos, "--out", tmp_path / "voc", "--format", "voc") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert mmicl("detect", run.model, photos, "--draw", photos, "--overwrite") == 1
    assert "replace the photos themselves" in capsys.readouterr().err


def test_detect_turns_tags_into_boxes(run, home, tmp_path, capsys):
    (tmp_path / "tags.csv").write_text("image,tags\nsynthetic-1-000.jpg,../x\nsynthetic-1-001.jpg,\n")
    assert mmicl("detect", run.model, home / "new", "--tags", tmp_path / "tags.csv") == 0
    printed = capsys.readouterr()
    assert {tuple(line.split("\t")[:2]) for line in printed.out.splitlines()} == {("synthetic-1-000.jpg", "../x")}
    assert "Skipped 10 photos" in printed.err


def test_proposals_cover_the_objects_and_load_in_mmdet(scenes, tmp_path):
    photo = scenes / "synthetic-0-000.jpg"
    assert [mmicl("propose", photo, "--out", tmp_path / name) for name in ("a.json", "a.pkl")] == [0, 0]
    found = json.loads((tmp_path / "a.json").read_text())["annotations"]
    assert [each["score"] for each in found] == sorted((each["score"] for each in found), reverse=True)
    boxes, truth = (
        box_convert(torch.tensor([each["bbox"] for each in annotations]), "xywh", "xyxy")
        for annotations in (found, COCO(scenes / "boxes.json").imgToAnns[0])
    )
    assert box_iou(truth, boxes[:300]).amax(1).min() > 0.7
    record = pickle.loads((tmp_path / "a.pkl").read_bytes())[f"{scenes.name}/{photo.name}"]
    np.testing.assert_allclose(LoadProposals()(dict(proposals=record))["proposals"], boxes, atol=0.02)


@pytest.mark.parametrize(
    "evil", ["dict(type='os.mkdir', path={path!r})", "__import__('os').mkdir({path!r})", "dict(_scope_='os')"]
)
def test_a_checkpoints_config_never_runs(run, tmp_path, evil):
    checkpoint = torch.load(run.model)
    neck = evil.format(path=str(tmp_path / "ran"))
    checkpoint["meta"]["cfg"] += f"\nmodel = dict(type='mmicl.TagDetector', neck={neck})"
    torch.save(checkpoint, tmp_path / "evil.pth")
    with pytest.raises(UserError, match="Cannot use the checkpoint"):
        Detector(tmp_path / "evil.pth")
    assert not (tmp_path / "ran").exists()


def test_the_zoo_model_opens_by_name():
    assert Detector(DEFAULT).classes[11] == "dog"
    with pytest.raises(UserError, match=r"which has: .*icl_dinov2-s_voc07"):
        Detector("no-such-model")


def test_help_imports_no_torch():
    code = "import sys; from mmicl.cli.main import _parser; _parser().format_help(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
