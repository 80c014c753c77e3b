"""From scores of proposals to detections. The three kinds of NMS are interchangeable in ``test_cfg.nms``."""

from collections.abc import Sequence

import torch
from mmcv.ops import batched_nms as mmcv_batched_nms
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms

from mmicl.ops import matrix_nms
from mmicl.registry import TASK_UTILS

from .losses import multi_hot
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
    """mmcv's Soft-NMS. ``method`` is ``"gaussian"``, with ``sigma``, or ``"linear"``, with ``iou_threshold``."""

    def __init__(self, *, method: str = "gaussian", sigma: float = 0.5, iou_threshold: float = 0.3) -> None:
        self.cfg = dict(type="soft_nms", method=method, sigma=sigma, iou_threshold=iou_threshold, min_score=1e-6)

    def __call__(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        if not len(boxes):
            return scores
        # It runs on the CPU, class by class, so everything goes there at once.
        detections, keep = mmcv_batched_nms(boxes.cpu(), scores.cpu(), labels.cpu(), self.cfg | dict(split_thr=0))
        return torch.zeros(len(scores)).index_copy_(0, keep, detections[:, 4]).to(scores)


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
        self.score_thr = score_thr
        self.nms_pre = nms_pre
        self.max_per_img = max_per_img

    def _best(self, scores: Tensor, limit: int) -> Tensor:
        passing = (scores > self.score_thr).nonzero()[:, 0]
        return passing[scores[passing].topk(min(limit, len(passing))).indices]

    def __call__(self, predictions: Predictions, classes: Sequence[int] | None = None) -> InstanceData:
        """Detections of all classes or of some, best first."""
        num_classes = predictions.scores.shape[1]
        scores = predictions.scores * (predictions.boxes[..., 2:] > predictions.boxes[..., :2]).all(2)
        if classes is not None:
            scores *= multi_hot(torch.as_tensor(classes, dtype=torch.long, device=scores.device), num_classes)
        pairs = self._best(scores.flatten(), self.nms_pre)
        rows, labels = pairs // num_classes, pairs % num_classes
        boxes = predictions.boxes[rows, labels]
        scores = self.nms(boxes, predictions.scores[rows, labels], labels)
        keep = self._best(scores, self.max_per_img)
        return InstanceData(bboxes=boxes[keep], scores=scores[keep], labels=labels[keep])
