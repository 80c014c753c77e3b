"""From scores of proposals to detections. The three kinds of NMS are interchangeable in ``test_cfg.nms``."""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms

from mmicl.ops import matrix_nms
from mmicl.ops.replay import Replay
from mmicl.ops.soft_nms import soft_nms
from mmicl.registry import TASK_UTILS

from .structures import Predictions


@TASK_UTILS.register_module()
class GreedyNMS:
    """Removes a box that overlaps a better one of its class by more than ``iou_threshold``.

    Each kind maps (n, 4) boxes, (n,) scores and (n,) labels to new scores in the same order; 0 removes a box.
    """

    def __init__(self, *, iou_threshold: float) -> None:
        self.iou_threshold = iou_threshold

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        keep = batched_nms(boxes, scores, labels, self.iou_threshold)
        return torch.zeros_like(scores).index_copy_(0, keep, scores[keep])


@TASK_UTILS.register_module()
class SoftNMS:
    """See :func:`mmicl.ops.soft_nms.soft_nms`."""

    limit = 100  # a Postprocessor sets its own

    def __init__(self, *, method: str = "gaussian", sigma: float = 0.5, iou_threshold: float = 0.3) -> None:
        self.settings: dict = dict(method=method, sigma=sigma, iou_threshold=iou_threshold)
        self._replay = Replay()

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        return self._replay(soft_nms, boxes, scores, labels, limit=self.limit, **self.settings)


@TASK_UTILS.register_module()
class MatrixNMS:
    """See :func:`mmicl.ops.matrix_nms`."""

    def __init__(self, *, kernel: str = "gaussian", sigma: float = 0.5) -> None:
        self.kernel = kernel
        self.sigma = sigma

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        return matrix_nms(boxes, scores, labels, self.kernel, self.sigma)


class Postprocessor:
    """A detector's ``test_cfg``.

    Args:
        nms: Config of one of the kinds above.
        score_thr: Before and after NMS. Weakly supervised scores run low, so keep it tiny to measure mAP.
        nms_pre: How many of the best (proposal, class) pairs go into NMS.
        max_per_img: How many detections come out.
    """

    def __init__(self, *, nms: dict, score_thr: float = 1e-5, nms_pre: int = 10_000, max_per_img: int = 100) -> None:
        self.nms = TASK_UTILS.build(nms)
        if isinstance(self.nms, SoftNMS):
            self.nms.limit = max_per_img
        self.score_thr = score_thr
        self.nms_pre = nms_pre
        self.max_per_img = max_per_img

    def _usable(self, predictions: Predictions) -> Tensor:
        """The scores, with 0 for an empty box."""
        return predictions.scores * (predictions.boxes[..., 2:] > predictions.boxes[..., :2]).all(2)

    def candidates(self, predictions: Predictions) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes, scores and labels that go into NMS."""
        scores, num_classes = self._usable(predictions).flatten(), predictions.scores.shape[1]
        scores, pairs = (scores * (scores > self.score_thr)).topk(min(self.nms_pre, len(scores)))
        rows, labels = pairs // num_classes, pairs % num_classes
        return predictions.boxes[rows, labels], scores, labels

    def ranked(self, predictions: Predictions) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes, scores and labels, best first. How many does not depend on the values: some may score 0."""
        boxes, scores, labels = self.candidates(predictions)
        scores, keep = self.nms(boxes, scores, labels).topk(min(self.max_per_img, len(scores)))
        return boxes[keep], scores, labels[keep]

    def __call__(self, predictions: Predictions, classes: Sequence[int] | None = None) -> InstanceData:
        """Detections of all classes or of some, best first. Each of some has its best box, past all of the limits."""
        if classes is not None:
            wanted = torch.as_tensor(sorted(set(classes)), dtype=torch.long, device=predictions.scores.device)
            predictions = Predictions(predictions.boxes[:, wanted], predictions.scores[:, wanted])
        boxes, scores, labels = self.ranked(predictions)
        boxes, scores, labels = (each[scores > self.score_thr] for each in (boxes, scores, labels))
        if classes is not None and len(predictions.scores):
            lacking = (labels.bincount(minlength=len(wanted)) == 0).nonzero()[:, 0]
            best, rows = self._usable(predictions)[:, lacking].max(0)
            scores, order = torch.cat([scores, best]).sort(descending=True, stable=True)
            boxes = torch.cat([boxes, predictions.boxes[rows, lacking]])[order]
            labels = wanted[torch.cat([labels, lacking])[order]]
        return InstanceData(bboxes=boxes, scores=scores, labels=labels)


def confident(found: InstanceData, score_thr: float | Sequence[float], *, one_of_each: bool) -> InstanceData:
    """The detections that reach ``score_thr``, which is one for all classes or one for each.

    With ``one_of_each``, also each class's best whatever its score.
    """
    least = found.scores.new_tensor(score_thr)
    keep = found.scores >= (least[found.labels] if least.ndim else least)
    if one_of_each:  # they come best first
        keep[np.unique(found.labels.cpu().numpy(), return_index=True)[1]] = True
    return found[keep]
