"""What to do with detections on VOC: mAP, COCO-style AP, and files for the evaluation server.

mmdet's true boxes of VOC end on their last pixel. Detections end on the edge after it, as COCO's boxes do.
"""

from collections.abc import Sequence
from pathlib import Path

from mmdet import evaluation
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from torch import Tensor

from mmicl.files import write_atomically
from mmicl.registry import METRICS


def to_last_pixel(boxes: Tensor) -> Tensor:
    return boxes - boxes.new_tensor([0, 0, 1, 1])


@METRICS.register_module()
class VOCMetric(evaluation.VOCMetric):
    """mmdet's, which takes every box to end on its last pixel, and so would make each detection a pixel too large."""

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        found = [sample["pred_instances"] for sample in data_samples]
        moved = [dict(each, bboxes=to_last_pixel(each["bboxes"])) for each in found]
        super().process(data_batch, [dict(sample, pred_instances=each) for sample, each in zip(data_samples, moved)])


@METRICS.register_module()
class VOCAsCocoMetric(evaluation.CocoMetric):
    """pycocotools' AP without a COCO annotation file. ``difficult`` objects count like any other, as they do in
    the COCO files of VOC that other work is scored on."""

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        samples = []
        for sample in data_samples:
            instances = [
                dict(bbox=[x1, y1, x2 + 1, y2 + 1], bbox_label=label, ignore_flag=0)
                for key in ("gt_instances", "ignored_instances")
                for (x1, y1, x2, y2), label in zip(sample[key]["bboxes"].tolist(), sample[key]["labels"].tolist())
            ]
            samples.append(dict(sample, instances=instances))
        super().process(data_batch, samples)


@METRICS.register_module()
class VOCSubmission(BaseMetric):
    """Writes a file for each class as the PASCAL VOC evaluation server wants them, and scores nothing.

    Args:
        out_dir: The files go to ``results/VOC2012/Main`` under it. Upload ``results`` as a .tar.gz.
        split: The image set.
    """

    default_prefix = "voc_submission"

    def __init__(self, *, out_dir: str, split: str = "test") -> None:
        super().__init__()
        self.folder = Path(out_dir, "results", "VOC2012", "Main")
        self.split = split

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found = (sample["pred_instances"][key].cpu().numpy() for key in ("labels", "scores", "bboxes"))
            self.results.append((sample["img_id"], *found))

    def compute_metrics(self, results: list[tuple]) -> dict:
        for label, name in enumerate(self.dataset_meta["classes"]):
            lines = (
                f"{image} {score:.6g} {x1 + 1:.1f} {y1 + 1:.1f} {x2:.1f} {y2:.1f}\n"  # 1-based and inclusive
                for image, labels, scores, boxes in results
                for score, (x1, y1, x2, y2) in zip(scores[labels == label], boxes[labels == label])
            )
            # comp4 is the competition for methods with outside data, as a pretrained backbone is.
            write_atomically(self.folder / f"comp4_det_{self.split}_{name}.txt", "".join(lines))
        print_log(f"Wrote the files for the evaluation server to {self.folder}", "current")
        return {}
