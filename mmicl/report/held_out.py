"""Score a run of ``fit`` on its ``--val``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmicl.compute import progress
from mmicl.evaluation.scores import Truth, score_boxes
from mmicl.io.results import PhotoBoxes


class _Collector(Hook):
    def __init__(self) -> None:
        self.found: list[PhotoBoxes] = []
        self.truth: list[Truth] = []

    def before_test_epoch(self, runner: Runner) -> None:
        self.bar = progress(None, "Scoring", len(runner.test_dataloader.dataset))

    def after_test_epoch(self, runner: Runner, metrics: object = None) -> None:
        self.bar.close()

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: Sequence[DetDataSample] = ()
    ) -> None:
        self.bar.update(len(outputs))
        for sample in outputs:
            self.found.append(PhotoBoxes.of(Path(sample.img_path), "", sample.ori_shape, sample.pred_instances))
            parts = [sample.gt_instances.numpy(), sample.ignored_instances.numpy()]
            boxes, labels = (np.concatenate([each[key] for each in parts]) for key in ("bboxes", "labels"))
            # The lists' boxes end on their last pixel.
            self.truth.append(Truth(np.add(boxes, (0, 0, 1, 1)), labels, np.arange(len(labels)) >= len(parts[0])))


def score_held_out(
    runner: Runner, classes: Sequence[str], thresholds: Sequence[float]
) -> tuple[dict[str, float], dict]:
    """mAP and CorLoc by the config's metrics, and what :func:`score_boxes` says."""
    runner.register_hook(collector := _Collector())
    scores = runner.test()
    metrics = dict(mAP=float(scores["pascal_voc/mAP"]), CorLoc=scores["corloc/mean"])
    return metrics, score_boxes(collector.found, collector.truth, classes, thresholds)
