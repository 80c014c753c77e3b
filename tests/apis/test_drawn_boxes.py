"""fit --boxes."""

import json

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, mmicl

from mmicl.apis import Detector, fit
from mmicl.datasets import RoundSampler
from mmicl.datasets.synthetic import write_scenes
from mmicl.engine import recipe
from mmicl.engine.drawn_boxes import DRAWN_WEIGHT, boxes_of_tags
from mmicl.io.tags import PhotoFolder, read_tags, with_drawn
from mmicl.models import SeedWeigher, TagDetector
from mmicl.models.structures import MinedBoxes, Predictions

T = torch.tensor


def upper_halves(folder, photos, out):
    """Boxes that no tag could teach, of the first few pictures. The file has no sizes."""
    coco = json.loads((folder / "boxes.json").read_text())
    coco["images"] = [dict(id=each["id"], file_name=each["file_name"]) for each in coco["images"][:photos]]
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] < photos]
    for each in coco["annotations"]:
        each["bbox"][3] *= 0.4
    out.write_text(json.dumps(coco))
    return out


def test_a_few_boxes_change_what_is_boxed_in_all_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "MIN_SEEN", 900)
    photos = write_scenes(tmp_path / "photos", count=40, seed=0)[0].parent
    few, every = upper_halves(photos, 8, tmp_path / "few.json"), upper_halves(photos, 40, photos / "halves.json")
    result = fit(photos, tags=photos / "tags.csv", boxes=few, val=every, out=tmp_path / "run", size=224)
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert result.metrics["mAP"] > 0.6 and report["val"]["AP50"] == pytest.approx(result.metrics["mAP"], abs=0.02)
    assert Detector(result.model).thresholds == [each["threshold"] for each in report["classes"].values()]
    assert report["command"]["boxes"] == [str(few)]


def test_a_run_with_boxes_carries_on_after_relabelling_to_the_same_weights(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "MIN_SEEN", 24)  # three epochs of two steps
    few, steps, loss = upper_halves(scenes, 2, tmp_path / "few.json"), [], TagDetector.loss

    def interrupted(*args):
        steps.append(None)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return loss(*args)

    monkeypatch.setattr(TagDetector, "loss", interrupted)
    command = "fit", scenes, "--tags", scenes / "tags.csv", "--boxes", few, "--size", 224, "--out"
    assert [mmicl(*command, tmp_path / name) for name in "aab"] == [130, 0, 0] and len(steps) == 5 + 2 + 6
    assert_same_weights(*(torch.load(tmp_path / name / "model.pth")["state_dict"] for name in "ab"))


def test_boxes_alone_train_on_their_photos_and_boxes_given_as_tags_are_named(scenes, tmp_path, capsys):
    assert mmicl("fit", scenes, "--boxes", upper_halves(scenes, 2, tmp_path / "few.json"), "--dry-run") == 0
    assert "Photos: 2, of which 0 have no tag\nBoxes: " in (printed := capsys.readouterr().out)
    assert "not in the boxes' file: 3" in printed
    assert mmicl("fit", scenes, "--tags", scenes / "boxes.json", "--dry-run") == 0
    assert "are ignored" in (printed := capsys.readouterr().out) and "--boxes" in printed and "Boxes:" not in printed


@pytest.mark.parametrize(
    ("record", "boxes", "others", "tags", "complete"),
    [
        ({}, ["cat"], 0, ["cat"], True),  # the boxes overrule the tags
        ({}, [], 0, [], True),
        ({}, [], 8, ["cat", "dog"], None),  # an export of all photos, of which few were boxed
        ({}, ["Bird"], 0, ["Bird"], True),
        (dict(partly_done=True), ["Bird"], 0, ["Bird", "cat", "dog"], False),
        (dict(partly_done=True, tags=["dog"]), [], 0, ["dog"], False),
        (dict(partly_done=False), [], 8, [], True),
    ],
)
def test_which_tags_follow_from_drawn_boxes(record, boxes, others, tags, complete, tmp_path):
    paths = write_scenes(tmp_path, count=10, seed=0)
    (tmp_path / "tags.csv").write_text("".join(f"{path.name},cat;dog\n" for path in paths))
    images = [dict(id=i, file_name=path.name) for i, path in enumerate(paths[: 2 + others])]
    images[0] |= record
    drawn = [(0, name) for name in boxes] + [(1, "cat"), (1, "dog")]
    annotations = [dict(image_id=image, category_id=name, bbox=[5, 5, 20, 20]) for image, name in drawn]
    categories = [dict(id=name, name=name) for name in ("cat", "dog", "Bird")]
    (tmp_path / "few.json").write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))
    folder = PhotoFolder(tmp_path)
    merged = with_drawn(read_tags(folder, tmp_path / "tags.csv"), folder, tmp_path / "few.json")
    assert [merged.classes[label] for label in merged.labels[paths[0]]] == tags
    assert merged.complete.get(paths[0]) == complete and len(merged.labels) == 10 and not merged.problems


def test_a_drawn_box_is_never_down_weighted():
    weigher, boxes = SeedWeigher(num_classes=1, near_iou=0.6, momentum=0.9), T([[0.0, 0, 9, 9]] * 2)
    weigher.typical.fill_(0.8)
    weighed = weigher(MinedBoxes(boxes, T([0, 0]), T([1, DRAWN_WEIGHT])), boxes[:1], T([[0.2, 0.8]]), None)
    assert weighed.scores.tolist() == pytest.approx([0.25, DRAWN_WEIGHT], abs=1e-4)


def test_an_object_that_the_model_misnames_goes_to_the_photos_tag():
    boxes = T([[0.0, 0, 10, 10], [20, 0, 30, 10], [21, 1, 25, 5], [40, 0, 50, 10]])
    scores = T([[0.9, 0], [0.05, 0.8], [0.6, 0], [0.1, 0.1]])  # right, misnamed, a part, and nothing
    found = boxes_of_tags(Predictions(boxes[:, None].expand(-1, 2, -1), scores), T([0]), 0.5)
    assert found.boxes.tolist() == boxes[:2].tolist() and found.labels.tolist() == [0, 0]


def test_photos_are_drawn_by_their_odds():
    sampler = RoundSampler(dataset=range(4), photos=60)
    sampler.odds = np.array([1, 0, 3, 2.0])
    assert np.bincount(list(sampler)).tolist() == [10, 0, 30, 20]
