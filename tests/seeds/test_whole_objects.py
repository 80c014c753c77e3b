"""The extent cue on the real backbone, and the demo's synthetic pictures."""

import json

import torch

from mmicl.datasets.synthetic import SIZE, write_scenes
from mmicl.engine.recipe import adapted_config, photo_list
from mmicl.engine.stages import prepare_dataset
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.ops.boxes import pairwise_iou
from mmicl.process import building_models
from mmicl.registry import DATASETS, MODELS


def test_an_object_that_covers_little_of_its_photos_is_not_cut_into_its_eyes_or_its_roof(tmp_path):
    paths = write_scenes(tmp_path, count=200, seed=0)
    tagged = read_tags(PhotoFolder(tmp_path), tmp_path / "tags.csv")
    (listing := tmp_path / "list.json").write_text(photo_list(tagged, tagged.classes))
    cfg = adapted_config(tagged, size=SIZE, backbone=None, seed=0)
    with building_models():
        dataset = DATASETS.build(cfg.train_dataloader.dataset.dataset | dict(ann_file=str(listing)))
        seeds_of = prepare_dataset(MODELS.build(cfg.model).to("cpu"), dataset).seeds
    found = []
    for each in json.loads((tmp_path / "boxes.json").read_text())["annotations"]:
        x, y, width, height = each["bbox"]
        seeds = seeds_of(str(paths[each["image_id"]])).boxes
        found.append(bool((pairwise_iou(torch.tensor([[x, y, x + width, y + height]]).float(), seeds) > 0.5).any()))
    assert sum(found) > 0.8 * len(found)
