import json

import numpy as np
import pytest
import torch
from helpers import CONFIGS, ROOT, build_runner, small_config, walk
from mmdet.datasets import CocoDataset, VOCDataset
from mmengine import Config
from mmengine.runner import Runner

from mmicl.io.results import PhotoBoxes, write_coco


@pytest.fixture(scope="module")
def coco(scenes, tmp_path_factory):
    content = json.loads((scenes / "boxes.json").read_text())
    content["categories"] = [dict(id=i, name=name) for i, name in enumerate(CocoDataset.METAINFO["classes"])]
    path = tmp_path_factory.mktemp("coco") / "instances.json"
    path.write_text(json.dumps(content))
    return path


def config(name):
    return Config.fromfile(next(path for path in CONFIGS if path.stem == name))


@pytest.mark.parametrize(
    "light", [path.stem for path in CONFIGS if path.stem.startswith(("icl_convnext-p", "oicr_convnext-p"))]
)
def test_the_light_recipe_has_the_papers_heads(light):
    ours, papers = config(light), config(light.replace("convnext-p", "vgg16").removesuffix("-train"))
    for node in walk([ours.model, papers.model]):  # docs/paper.md lists these differences
        for key in ("loss_weights", "loss_weight", "regression_weight", "near_iou", "min_iou"):
            node.pop(key, None)
    assert ours.model.roi_head.refinement == papers.model.roi_head.refinement
    assert ours.get("custom_hooks") == papers.get("custom_hooks")


def test_vgg16_has_the_rates_and_decays_of_oicrs_caffe_code(voc, tmp_path):
    runner = build_runner(small_config("icl_vgg16_voc07", voc, tmp_path))
    groups = runner.build_optim_wrapper(runner.optim_wrapper).optimizer.param_groups
    rates = {id(each): (group["lr"], group["weight_decay"]) for group in groups for each in group["params"]}
    for name, each in runner.model.named_parameters():
        if each.requires_grad:
            rate = 0.01 if "refinement" in name and "classify" in name else 0.001
            assert rates[id(each)] == pytest.approx((2 * rate, 0) if name.endswith("bias") else (rate, 5e-4)), name


# tests/test_extending.py trains the light recipe's OICR and ICL.
TRAINED = [path.stem for path in CONFIGS if "_convnext-p_" not in path.stem] + [
    "pcl_convnext-p_voc07",
    "mist_convnext-p_voc07",
]


@pytest.mark.parametrize("name", TRAINED)
def test_every_config_trains_and_tests(name, voc, coco, scenes, tmp_path):
    options = {f"{split}_dataloader.dataset.indices": 2 for split in ("train", "val", "test")}
    cfg = small_config(name, voc, tmp_path, options | {"train_cfg.max_epochs": 1, "default_hooks.checkpoint": None})
    for node in walk(cfg._cfg_dict):
        if "Coco" in node.get("type", "") and "ann_file" in node:
            node["ann_file"] = str(coco)
            node.get("data_prefix", {}).update(img=str(scenes))
        if "out_dir" in node:
            node["out_dir"] = str(tmp_path)
    runner = build_runner(cfg)
    runner.model.init_weights()
    before = {key: each.clone() for key, each in runner.model.named_parameters() if each.requires_grad}
    runner.train()
    after = dict(runner.model.named_parameters())
    assert all(each.isfinite().all() for each in after.values())
    changed = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {key.partition(".")[0] for key in before}
    metrics = runner.test()
    assert metrics or len(list(tmp_path.glob("results/VOC2012/Main/*.txt"))) == 20


def test_a_stock_faster_rcnn_trains_on_exported_boxes(scenes, tmp_path):
    found = np.array([[20.0, 30, 150, 200]]), np.array([0.9]), np.array([11])
    photos = [PhotoBoxes(path, path.name, 224, 280, *found) for path in sorted(scenes.glob("*.jpg"))[:1]]
    write_coco(tmp_path / "boxes.json", photos, VOCDataset.METAINFO["classes"])
    cfg = Config.fromfile(ROOT / "configs" / "retrain" / "faster-rcnn_r50_fpn_voc07.py")
    cfg.merge_from_dict(
        {"work_dir": str(tmp_path), "log_level": "ERROR", "train_cfg.max_epochs": 1, "model.backbone.init_cfg": None}
        | {"train_dataloader": dict(num_workers=0, persistent_workers=False), "train_dataloader.dataset.times": 1}
        | {"model.train_cfg.rcnn.sampler.num": 16, "val_cfg": None, "val_dataloader": None, "val_evaluator": None}
    )
    dataset = cfg.train_dataloader.dataset.dataset
    dataset.update(ann_file=str(tmp_path / "boxes.json"), data_prefix=dict(img=str(scenes)))
    dataset.pipeline[2].scale = (128, 128)
    runner = Runner.from_cfg(cfg)
    assert runner.train_dataloader.dataset[0]["data_samples"].gt_instances.labels.tolist() == [11]
    runner.train()
    assert torch.load(tmp_path / "epoch_1.pth")["state_dict"]["roi_head.bbox_head.fc_cls.bias"].any()
