import json

import pytest
import torch
from helpers import CONFIGS, build_runner, small_config, walk
from mmdet.datasets import CocoDataset


@pytest.fixture(scope="module")
def coco(scenes, tmp_path_factory):
    content = json.loads((scenes / "boxes.json").read_text())
    content["categories"] = [dict(id=i, name=name) for i, name in enumerate(CocoDataset.METAINFO["classes"])]
    path = tmp_path_factory.mktemp("coco") / "instances.json"
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("name", [path.stem for path in CONFIGS])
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
