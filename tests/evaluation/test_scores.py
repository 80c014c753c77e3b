import json
from types import SimpleNamespace

import numpy as np
import pytest
from mmdet.evaluation import eval_map

from mmicl.evaluation.scores import Truth, score_boxes, score_tags

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]


def found(*rows):
    boxes, scores, labels = zip(*rows) if rows else ((), (), ())
    return SimpleNamespace(
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        scores=np.array(scores, np.float32),
        labels=np.array(labels, int),
    )


@pytest.mark.parametrize(
    ("key", "iou", "mode"), [("AP50", 0.5, "area"), ("AP75", 0.75, "area"), ("AP50_11", 0.5, "11points")]
)
def test_ap_is_that_of_mmdets_voc_code(key, iou, mode):
    random, photos, truth = np.random.default_rng(0), [], []
    for count in random.integers(0, 6, 40):
        corners = random.uniform(0, 60, (count, 2))
        boxes, labels = np.hstack([corners, corners + 30]).astype(np.float32), random.integers(0, 3, count)
        truth.append(Truth(boxes, labels, random.random(count) < 0.2))
        picks = random.integers(0, max(count, 1), 2 * count)
        moved = boxes[picks] + random.normal(0, 4, (len(picks), 4))
        photos.append(found(*zip(moved, np.sort(random.random(len(picks)))[::-1], labels[picks])))
    expected, _ = eval_map(
        [[np.c_[each.boxes, each.scores][each.labels == label] for label in range(4)] for each in photos],
        [
            dict(bboxes=boxes[~skip], labels=labels[~skip], bboxes_ignore=boxes[skip], labels_ignore=labels[skip])
            for boxes, labels, skip in truth
        ],
        iou_thr=iou,
        eval_mode=mode,
        logger="silent",
        nproc=1,
    )
    assert 0.05 < expected < 0.95
    assert score_boxes(photos, truth, "abcd", [0.5] * 4)[key] == pytest.approx(expected, abs=1e-6)


def test_a_case_worked_by_hand():
    photos = [found((A, 0.9, 0), (A, 0.8, 0), (C, 0.75, 0), (B, 0.7, 0)), found((A, 0.3, 0), (B, 0.2, 1)), found()]
    truth = [Truth([A, B, C], [0, 0, 0], [0, 0, 1]), Truth([], [], []), Truth([A], [0], [0])]
    scores = json.loads(json.dumps(score_boxes(photos, truth, ["cat", "dog"], [0.78, 0.1]), allow_nan=False))
    cat, dog = scores["classes"].values()
    assert scores["AP50"] == cat["AP50"] == pytest.approx((1 + 2 / 3) / 3)
    assert (cat["objects"], cat["precision"], cat["recall"], cat["count_error"]) == (3, 1 / 2, 1 / 3, 1 / 3)
    assert cat["best_threshold"] == pytest.approx(0.5)
    assert cat["by_threshold"][0] == dict(threshold=0.1, found=4, right=2, precision=0.5, recall=2 / 3, count_error=1)
    assert (dog["AP50"], dog["best_threshold"], dog["recall"], dog["precision"]) == (None, None, None, 0)
    assert {kind: n for kind, n in scores["errors"].items() if n} == dict(right=1, duplicate=1, other=1, missed=2)


def test_the_best_threshold_does_not_part_equal_scores():
    photo = found((A, 0.9, 0), *[(box, 0.5, 0) for box in (B, C, C, C, C)])
    scores = score_boxes([photo], [Truth([A, B], [0, 0], [0, 0])], ["cat"], [0.5])
    assert scores["classes"]["cat"]["best_threshold"] == pytest.approx(0.7)


def test_nothing_found_and_no_photos():
    assert score_boxes([found()], [Truth([A], [0], [0])], ["cat"], [0.5])["classes"]["cat"]["AP50"] == 0
    assert score_boxes([], [], ["cat"], [0.5])["AP50"] == 0


def test_a_tags_score_is_that_of_its_best_box():
    photos = [found((A, 0.9, 0), (B, 0.1, 0)), found((A, 0.8, 0)), found((A, 0.7, 0)), found((A, 0.4, 0)), found()]
    scores = score_tags(photos, [[0], [], [], [0], [0]], [[], [0], [], [], []], ["cat"], [0.5])
    cat = scores["classes"]["cat"]
    assert scores["tag_AP"] == pytest.approx((1 + 2 / 3) / 3)
    assert (cat["tagged"], cat["precision"], cat["recall"]) == (3, 1 / 2, 1 / 3)
