import pytest
import torch

from mmicl.evaluation import CorLocMetric, VOCAsCocoMetric, VOCMetric, VOCSubmission
from mmicl.evaluation.breakdown import sort_errors

A, B = [0, 0, 99, 99], [200, 0, 299, 99]


def image(truth, found, difficult=(), name="000001"):
    def instances(rows):
        boxes = torch.tensor([row[1] for row in rows], dtype=torch.float).view(-1, 4)
        labels = torch.tensor([row[0] for row in rows], dtype=torch.long)
        return dict(labels=labels, bboxes=boxes, scores=torch.tensor([row[2] for row in rows if len(row) > 2]))

    parts = dict(gt_instances=truth, pred_instances=found, ignored_instances=difficult)
    return {key: instances(rows) for key, rows in parts.items()} | dict(img_id=name, ori_shape=(100, 300))


def score(metric, images):
    metric.dataset_meta = dict(classes=("cat", "dog", "cow"))
    metric.process({}, images)
    return metric.evaluate(len(images))


def test_corloc_takes_the_best_box_of_each_tag():
    images = [
        image([(0, A), (1, B)], [(0, B, 0.2), (0, A, 0.9), (1, A, 0.9), (1, B, 0.8)]),  # a cat hit, a dog miss
        image([(0, A)], [(0, [0, 0, 50, 100], 0.9)]),  # IoU of exactly 0.5: a miss
        image([(0, A)], []),
        image([(1, A)], [(1, B, 0.9), (2, A, 0.9)], difficult=[(1, B), (2, B)]),  # a dog hit, a cow miss
    ]
    expected = {"corloc/mean": 5 / 18, "corloc/class/cat": 1 / 3, "corloc/class/dog": 1 / 2, "corloc/class/cow": 0}
    assert score(CorLocMetric(), images) == pytest.approx(expected)


@pytest.mark.parametrize(("right", "hit"), [(4, 1), (8.1, 0), (1.9, 0)])
def test_a_detection_ends_on_the_edge_after_the_true_boxes_last_pixel(right, hit):
    scored = image([(0, [0, 0, 3, 3])], [(0, [0, 0, right, 4], 0.9)])
    assert score(VOCMetric(iou_thrs=0.999 if hit else 0.5), [scored])["pascal_voc/mAP"] == pytest.approx(hit)


def test_coco_style_ap_counts_difficult_objects():
    found = [(0, [0, 0, 100, 72], 0.8)]  # IoU 0.72 passes 5 of the 10 thresholds
    metrics = score(VOCAsCocoMetric(), [image([(0, A)], found, difficult=[(0, B)])])
    expected = pytest.approx((0.25, 0.5, 0), abs=0.01)
    assert (metrics["coco/bbox_mAP"], metrics["coco/bbox_mAP_50"], metrics["coco/bbox_mAP_75"]) == expected


def test_the_submission_counts_pixels_from_one(tmp_path):
    score(VOCSubmission(out_dir=str(tmp_path)), [image([], [(1, [0, 10, 20, 30], 0.25)], name="2008_000001")])
    folder = tmp_path / "results" / "VOC2012" / "Main"
    assert (folder / "comp4_det_test_dog.txt").read_text() == "2008_000001 0.25 1.0 11.0 20.0 30.0\n"
    assert (folder / "comp4_det_test_cat.txt").read_text() == ""


def test_errors_are_sorted_by_kind():
    truth = torch.tensor([[0.0, 0, 10, 10], [12, 0, 22, 10], [50, 0, 60, 10], [80, 0, 90, 10]])
    true_labels, ignored = torch.tensor([0, 0, 1, 0]), torch.tensor([False, False, False, True])
    cases = {
        "right": [0, 0, 10, 9],
        "duplicate": [0, 0, 10, 10],
        "part of an object": [13, 1, 17, 5],
        "several objects merged": [0, 0, 22, 10],
        "too much context": [12, 0, 40, 20],
        "wrong class": [50, 0, 60, 10],
        "other": [0, 50, 10, 60],
    }
    boxes = torch.tensor([*cases.values(), [80.0, 0, 90, 10]])
    counts = sort_errors(boxes, torch.zeros(8, dtype=torch.long), truth, true_labels, ignored)
    assert counts == dict.fromkeys(cases, 1) | dict(missed=2)
    for kind, box in list(cases.items())[2:]:
        assert sort_errors(torch.tensor([box]), true_labels[:1], truth, true_labels, ignored)[kind] == 1
    assert sort_errors(boxes[:1], true_labels[:1], truth[:0], true_labels[:0], ignored[:0]) == dict(other=1)
