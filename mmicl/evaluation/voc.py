"""Two more things to do with detections on VOC: COCO-style AP, and files for the evaluation server."""

from collections.abc import Sequence
from pathlib import Path

from mmdet.evaluation import CocoMetric
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log

from mmicl.files import write_atomically
from mmicl.registry import METRICS


@METRICS.register_module()
class VOCAsCocoMetric(CocoMetric):
    """pycocotools' AP without a COCO annotation file. ``difficult`` objects count as crowds, and so are ignored."""

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        samples = []
        for sample in data_samples:
            instances = [
                # mmdet gives VOC's last pixel, and COCO wants the edge after it.
                dict(bbox=[x1, y1, x2 + 1, y2 + 1], bbox_label=label, ignore_flag=ignore)
                for ignore, key in enumerate(("gt_instances", "ignored_instances"))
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
