"""CorLoc (Deselaers et al.): how often the best box of a tag is right."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from mmdet.evaluation import bbox_overlaps
from mmengine.evaluator import BaseMetric

from mmicl.registry import METRICS

from .voc import to_last_pixel


@METRICS.register_module()
class CorLocMetric(BaseMetric):
    """For each class, the share of its images whose best detection of it has IoU above 0.5 with one of its objects.

    An image counts for a class if it has any object of it, even if only ``difficult`` ones, as in OICR's code.
    No detection of the class is a miss. ``mean`` is over the classes that have images.

    Args:
        inclusive: Whether a true box includes its last pixel, as in VOC.
    """

    default_prefix = "corloc"

    def __init__(self, *, inclusive: bool = True, collect_device: str = "cpu", prefix: str | None = None) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        self.inclusive = inclusive

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            found, truth, difficult = (sample[key] for key in ("pred_instances", "gt_instances", "ignored_instances"))
            boxes, labels = (torch.cat([truth[key], difficult[key]]).cpu() for key in ("bboxes", "labels"))
            hits = {}
            for label in labels.unique().tolist():
                own = found["labels"] == label
                best = found["bboxes"][own][found["scores"][own].argsort(descending=True, stable=True)[:1]]
                best = to_last_pixel(best) if self.inclusive else best
                iou = bbox_overlaps(
                    best.cpu().numpy(), boxes[labels == label].numpy(), use_legacy_coordinate=self.inclusive
                )
                hits[label] = bool((iou > 0.5).any())
            self.results.append(hits)  # one for each image, so that mmengine can drop a distributed sampler's padding

    def compute_metrics(self, results: list[dict[int, bool]]) -> dict[str, float]:
        hits = defaultdict(list)
        for image in results:
            for label, hit in image.items():
                hits[label].append(hit)
        shares = {f"class/{self.dataset_meta['classes'][label]}": float(np.mean(hits[label])) for label in sorted(hits)}
        return dict(mean=float(np.mean(list(shares.values()))), **shares) if shares else {}
