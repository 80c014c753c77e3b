"""`mmicl eval`, where the truth is made from the model's own boxes and so the scores are known."""

import json
import shutil

import pytest
from helpers import DEFAULT, STORED, mmicl

from mmicl.apis import Detector
from mmicl.apis.evaluate import evaluate
from mmicl.errors import UserError


@pytest.fixture(scope="module")
def detector():
    return Detector(DEFAULT)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.jpg", "unlisted.jpg"):
        shutil.copy(STORED / "astronaut.jpg", tmp_path / "photos" / name)
    return tmp_path / "photos"


def test_boxes_are_scored_by_the_names_of_their_classes(detector, photos, tmp_path, capsys):
    best = detector(photos / "a.jpg").pred_instances[0]
    assert detector.classes[best.labels] == "person"
    x1, y1, x2, y2 = best.bboxes[0].tolist()
    objects = [(1, [x1, y1, x2 - x1, y2 - y1]), (1, [0, 0, 3, 3]), (2, [0, 0, 9, 9])]
    coco = dict(
        images=[dict(id=1, file_name="a.jpg")],
        categories=[dict(id=1, name="Person"), dict(id=2, name="flag")],
        annotations=[dict(image_id=1, category_id=category, bbox=box) for category, box in objects],
    )
    truth, out = tmp_path / "truth.json", tmp_path / "scores.json"
    truth.write_text(json.dumps(coco))
    assert mmicl("eval", DEFAULT, photos, "--boxes", truth, "--out", out) == 0
    scores = json.loads(out.read_text())
    assert (scores["AP50"], scores["AP75"], scores["classes"]["person"]["recall"]) == (0.5, 0.5, 0.5)
    assert (list(scores["classes"]), scores["only_in_file"], scores["photos_not_listed"]) == (["person"], ["flag"], 1)
    printed = " ".join(capsys.readouterr().out.split())
    assert "person 2 50.0% 50.0%" in printed and "misses 1 of 2 objects" in printed
    assert mmicl("eval", DEFAULT, photos, "--boxes", truth, "--out", truth, "--overwrite") == 1
    assert json.loads(truth.read_text()) == coco


def test_tags_are_scored_at_the_models_thresholds(detector, photos, tmp_path):
    tags = tmp_path / "tags.csv"
    tags.write_text("image,tags\na.jpg,person;cow;flag\nunlisted.jpg,\n")
    cow, person = evaluate(detector, photos, tags=tags)["classes"].values()
    assert (person["precision"], person["recall"], cow["precision"], cow["recall"]) == (0.5, 1, None, 0)


def test_what_cannot_be_scored_is_refused(detector, photos, tmp_path):
    tags = tmp_path / "tags.csv"
    for row, options, message in [
        ("a.jpg,person", {}, "either --boxes or --tags"),
        ("a.jpg,person", dict(boxes=tags), "has no boxes"),
        ("a.jpg,flag", dict(tags=tags), "none of the model's classes"),
        ("a.jpg,person\nb.jpg,cow", dict(tags=tags), "b.jpg: not found"),
    ]:
        tags.write_text(f"image,tags\n{row}\n")
        with pytest.raises(UserError, match=message):
            evaluate(detector, photos, **options)
