"""The extent cue on the real backbone and synthetic pictures: a part is no object, and nor is a swarm or a halo."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from mmicl.datasets.synthetic import OBJECTS, SIZE, write_scenes
from mmicl.engine.recipe import adapted_config, photo_list
from mmicl.engine.stages import prepare_dataset
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.ops.boxes import pairwise_iou
from mmicl.process import building_models
from mmicl.registry import DATASETS, MODELS


def recall(folder, size, objects):
    """The share of (path, x, y, width, height) that a seed fits."""
    tagged = read_tags(PhotoFolder(folder), folder / "tags.csv")
    (listing := folder / "list.json").write_text(photo_list(tagged, tagged.classes))
    cfg = adapted_config(tagged, size=size, backbone=None, seed=0)
    with building_models():
        dataset = DATASETS.build(cfg.train_dataloader.dataset.dataset | dict(ann_file=str(listing)))
        seeds_of = prepare_dataset(MODELS.build(cfg.model).to("cpu"), dataset).seeds
    overlaps = [
        pairwise_iou(torch.tensor([[x, y, x + width, y + height]]).float(), seeds_of(str(path)).boxes)
        for path, x, y, width, height in objects
    ]
    return np.mean([bool((each > 0.5).any()) for each in overlaps])


def test_an_object_that_covers_little_of_its_photos_is_not_cut_into_its_eyes_or_its_roof(tmp_path):
    paths = write_scenes(tmp_path, count=60, seed=0)
    boxes = json.loads((tmp_path / "boxes.json").read_text())["annotations"]
    assert recall(tmp_path, SIZE, [(paths[each["image_id"]], *each["bbox"]) for each in boxes]) > 0.8


@pytest.mark.parametrize("count", [1, 5])
def test_tiny_objects_on_a_plain_ground_get_a_tight_box_each(count, tmp_path):
    rng, objects, face = np.random.default_rng(0), [], Image.new("RGBA", (100, 100))
    OBJECTS["face"](ImageDraw.Draw(face), (250, 220, 120))
    face = face.resize((20, 20))
    for number in range(12):
        photo = Image.fromarray(rng.integers(70, 150, (2, 3, 3), np.uint8)).resize((448, 336), Image.Resampling.BICUBIC)
        for x, y in rng.integers((428, 316), size=(count * (number % 2), 2)).tolist():
            photo.paste(face, (x, y), face)
            objects.append((tmp_path / f"{number}.png", x, y, 20, 20))
        photo.save(tmp_path / f"{number}.png")
    (tmp_path / "tags.csv").write_text("image,tags\n" + "".join(f"{i}.png,{'face' * (i % 2)}\n" for i in range(12)))
    assert recall(tmp_path, 448, objects) > 0.7
