"""What docs/extending.md says, with its own files."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from helpers import DEFAULT, ROOT, assert_same_weights, build_runner, mmicl, small_config, write_voc
from mmengine import Config, dump
from mmengine.structures import InstanceData
from PIL import Image

from mmicl.engine.mined import count_matches
from mmicl.errors import UserError
from mmicl.features.backbones import FrozenCNN, cnn, weights
from mmicl.models.structures import MinedBoxes
from mmicl.registry import MODELS, TASK_UTILS

SHORT = {"train_cfg.max_epochs": 1, "default_hooks.checkpoint": None}
NO_VAL = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)


def forget_parts():
    sys.modules.pop("my_parts", None)
    for name in ("MeanBoxMiner", "HalfBackgroundSampler", "WholePhoto"):
        TASK_UTILS.module_dict.pop(name, None)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """In a folder with the page's files."""
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        (tmp_path / name).write_text(code)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    forget_parts()


def test_own_coco_and_voc_data(page, scenes, voc):
    shutil.copytree(scenes, "data/mine/images")
    shutil.copytree(voc / "VOC2007", "data/mine/VOC2007")
    for split in ("train", "val"):
        shutil.copy(scenes / "boxes.json", f"data/mine/{split}.json")
    runner = build_runner(small_config("my_coco.py", None, "run", SHORT))
    runner.train()
    assert runner.train_dataloader.dataset.metainfo["classes"] == ("face", "flower", "house")
    assert "coco/bbox_mAP" in runner.test()

    boxes = json.loads((scenes / "boxes.json").read_text())["annotations"]
    tags = sorted({each["category_id"] - 1 for each in boxes if each["image_id"] == 0 and each["category_id"]})
    runner = build_runner(small_config("my_voc.py", "data/mine", "run"))
    assert runner.train_dataloader.dataset.get_data_info(0)["tags"] == tags


def test_own_parts_train_under_the_hook_as_without_it_and_detect(page, voc, monkeypatch, capsys):
    options = NO_VAL | {"train_cfg.max_epochs": 1, "custom_hooks.0.draw_interval": 2}
    runner = build_runner(small_config("my_method.py", voc, "run", options))
    unwatched = small_config("my_method.py", voc, "other", options | SHORT | dict(custom_hooks=[]))
    assert_same_weights(runner.train().state_dict(), build_runner(unwatched).train().state_dict())

    forget_parts()
    detect = ("detect", "run/epoch_1.pth", voc / "VOC2007/JPEGImages/000001.jpg", "--score-thr", 0)
    assert mmicl(*detect) == 1 and "MMICL_IMPORTS" in capsys.readouterr().err
    monkeypatch.setenv("MMICL_IMPORTS", "my_prats")
    assert mmicl(*detect) == 1 and "Cannot import my_prats" in capsys.readouterr().err
    monkeypatch.setenv("MMICL_IMPORTS", "my_parts")
    assert mmicl(*detect) == 0 and "000001.jpg\taeroplane" in capsys.readouterr().out


def test_the_hook_scores_and_draws_an_own_sources_seeds(page, scenes, tmp_path):
    voc = write_voc(tmp_path / "voc", scenes, lambda box: [10, 10, 250, 200])  # each object nearly fills its photo
    hook = dict(type="mmicl.MinedBoxesHook", draw_interval=1)
    options = {"visualizer.name": "seeds", "train_dataloader.dataset.indices": 4, "custom_hooks": [hook]}
    runner = build_runner(small_config("my_seeds.py", voc, "run", SHORT | NO_VAL | options))
    runner.train()
    objects = [each for each in json.loads((scenes / "boxes.json").read_text())["annotations"] if each["image_id"] < 4]
    recall = len({(each["image_id"], each["category_id"]) for each in objects}) / len(objects)
    logged = [json.loads(line) for line in next(Path("run").rglob("scalars.json")).read_text().splitlines()]
    assert {"mined/precision1": 1, "mined/recall1": recall, "step": runner.iter} in logged
    assert Image.open(next(Path("run").rglob("mined_1.png"))).size == (2 * 280, 224)


def test_an_object_is_found_once_and_a_difficult_one_does_not_count():
    boxes = torch.tensor([[0.0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]])
    truth = InstanceData(bboxes=boxes, labels=torch.tensor([0, 0, 1]), ignored=torch.tensor([False, True, False]))
    mined = MinedBoxes(boxes[[0, 0, 1, 2]], torch.tensor([0, 0, 0, 2]), torch.ones(4))
    assert count_matches(mined, truth) == dict(objects=2, right=1, wrong=2)


def test_timms_weights_load_from_the_hub_or_a_file_and_others_are_refused(page, voc, monkeypatch):
    resnet = timm.create_model("resnet18")
    safetensors.torch.save_file(resnet.state_dict(), "model.safetensors")
    monkeypatch.setattr(weights, "hf_hub_download", lambda repo, name, revision: {"timm/resnet18": name}[repo])

    def initialised(checkpoint, depth=18):
        init_cfg = dict(type="Pretrained", checkpoint=checkpoint)
        backbone = dict(
            _delete_=True, type="mmdet.ResNet", depth=depth, out_indices=(3,), frozen_stages=4, init_cfg=init_cfg
        )
        runner = build_runner(small_config("icl_convnext-p_voc07", voc, "run", dict(model=dict(backbone=backbone))))
        runner._init_model_weights()
        return runner.model.backbone.state_dict()

    for source in ("model.safetensors", "hf-hub:timm/resnet18@0123"):
        assert_same_weights(initialised(source), {k: v for k, v in resnet.state_dict().items() if k[:2] != "fc"})
    with pytest.raises(UserError, match=r"(?s)do not fit the backbone.*layer1\.2\.conv1"):
        initialised("model.safetensors", depth=34)


def test_a_frozen_cnn_gives_timms_maps_and_stays_out_of_checkpoints(tmp_path):
    resnet, images = timm.create_model("resnet18", zero_init_last=False).eval(), torch.randn(1, 3, 64, 64)
    safetensors.torch.save_file(resnet.state_dict(), path := str(tmp_path / "model.safetensors"))
    backbone = FrozenCNN(arch="resnet18", weights=path, stages=2).train()
    variance, mean = torch.var_mean(maps := resnet.forward_features(images), 1, correction=0, keepdim=True)
    torch.testing.assert_close(backbone(images)[1], (maps - mean) / (variance + 1e-5).sqrt(), atol=1e-4, rtol=1e-4)
    assert list(backbone.state_dict()) == ["fingerprint.digest"]
    assert backbone.to("meta")(images.to("meta"))[1].is_meta
    with pytest.raises(UserError, match="are not those of a resnet34"):
        FrozenCNN(arch="resnet34", weights=path, stages=2)


def test_widths_and_strides_follow_from_the_backbone_and_the_neck(page, monkeypatch):
    monkeypatch.setattr(cnn, "load_weights", lambda name: timm.create_model(name.removeprefix("timm/")).state_dict())
    head = MODELS.build(Config.fromfile("my_backbone.py").model).roi_head
    assert (head.extractor.featmap_strides, head.embedding.fc1.in_features) == ([16, 32], (256 + 512) * 4)
    pooled = head.extractor(
        [torch.ones(1, 256, 8, 8), torch.full((1, 512, 4, 4), 2.0)], torch.tensor([[0.0, 9, 9, 70, 90]])
    )
    torch.testing.assert_close(pooled[0, :, 1, 1], torch.tensor([1.0] * 256 + [2.0] * 512))

    model = Config.fromfile("configs/icl/icl_convnext-p_voc07.py").model
    model.backbone = dict(type="mmdet.ResNet", depth=18, out_indices=(1, 2, 3))
    with pytest.raises(UserError, match="The maps have 896 channels"):
        MODELS.build(model | dict(roi_head=model.roi_head | dict(extractor=dict(out_channels=256, join=True))))
    del model.roi_head.extractor["join"]
    with pytest.raises(UserError, match=r"\[128, 256, 512\] channels"):
        MODELS.build(model)
    extractor = MODELS.build(model | dict(neck=dict(type="mmdet.FPN", out_channels=8, num_outs=5))).roi_head.extractor
    assert (extractor.out_channels, extractor.featmap_strides) == (8, [8, 16, 32, 64, 128])


def test_the_default_recipe_refuses_a_cnn_before_it_caches(voc, tmp_path, own_cache):
    cfg = small_config(DEFAULT, voc, tmp_path)
    cfg.model.backbone = dict(type="mmdet.ResNet", depth=18, frozen_stages=4)
    with pytest.raises(UserError, match=r"needs mmicl\.ViT as the backbone, not ResNet"):
        build_runner(cfg).train()
    assert not own_cache.exists()


def test_mmdets_analysis_scripts(voc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmicl.process.tune_process", lambda: None)
    options = {f"{split}_dataloader.dataset.indices": 2 for split in ("train", "test")}
    options |= {"test_dataloader.dataset.metainfo": dict(classes=["aeroplane", "bicycle", "bird"])}
    cfg = small_config(DEFAULT, voc, tmp_path, options)
    cfg.dump("config.py")
    truth = build_runner(cfg).test_dataloader.dataset.get_data_info(1)["instances"]
    right = dict(bboxes=[each["bbox"] for each in truth], labels=[each["bbox_label"] for each in truth])
    right = {key: torch.tensor(values) for key, values in right.items()} | dict(scores=torch.ones(len(truth)))
    dump([dict(pred_instances=right | dict(bboxes=right["bboxes"] + shift)) for shift in (300, 0)], "results.pkl")

    def run(script, *args):
        monkeypatch.setattr(sys, "argv", ["mmdet_tool.py", script, "config.py", *args])
        runpy.run_path(str(ROOT / "tools/mmdet_tool.py"), run_name="__main__")

    run("browse_dataset", "--output-dir", "seen", "--not-show")
    assert {file.name: Image.open(file).width for file in Path("seen").iterdir()} == {
        "000001.jpg": 70,
        "000002.jpg": 70,
    }
    run("analyze_results", "results.pkl", "ranked")
    ranked = [file.name for kind in ("good", "bad") for file in Path("ranked", kind).iterdir()]
    assert ranked == ["000002_1.0.jpg", "000001_0.0.jpg"]
    run("confusion_matrix", "results.pkl", "matrix")
    assert Image.open("matrix/confusion_matrix.png").width == 90 * 4  # for each class and the background
