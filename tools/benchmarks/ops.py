"""Matrix NMS and deformable RoI pooling."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from mmcv.ops import soft_nms
from torchvision.ops import roi_align

from mmicl.compute import select_device
from mmicl.ops import deform_roi_pool, matrix_nms

from .inputs import Inputs, random_boxes
from .measure import Bench

CALLS = 10  # in one timed run
CLASSES = 20


def _nms(ours: bool, count: int, all_classes: bool) -> Callable:
    device = select_device()
    boxes, labels = random_boxes(count, 500, 375).to(device), torch.randint(CLASSES, (count,), device=device)
    if all_classes:
        boxes, labels = boxes.repeat(CLASSES, 1), torch.arange(CLASSES, device=device).repeat_interleave(count)
    scores = torch.rand(len(boxes), device=device)

    def per_class() -> list:
        masks = (labels == label for label in range(CLASSES))
        return [soft_nms(boxes[mask], scores[mask], sigma=0.5, method="gaussian") for mask in masks]

    return lambda: [matrix_nms(boxes, scores, labels) if ours else per_class() for _ in range(CALLS)]


def nms(bench: Bench, inputs: Inputs) -> None:
    for given, all_classes in (("2,000 boxes among 20 classes", False), ("2,000 boxes in each of 20", True)):
        bench.row(
            "Matrix NMS", given, *(bench.time(_nms, ours, 2000, all_classes).per(CALLS) for ours in (True, False))
        )


def _pooling(ours: bool, channels: int, count: int, bins: int) -> Callable:
    device = select_device()
    features = torch.randn(1, channels, 50, 66, device=device, requires_grad=True)
    offsets = torch.randn(count, 2, bins, bins, device=device, requires_grad=True)
    rois = F.pad(random_boxes(count, 528, 400), (1, 0)).to(device)
    upstream = torch.randn(count, channels, bins, bins, device=device)
    if ours:
        return lambda: deform_roi_pool(features, rois, offsets, bins, 1 / 8, 2).backward(upstream)
    return lambda: roi_align(features, rois, bins, 1 / 8, 2, aligned=True).backward(upstream)


def pooling(bench: Bench, inputs: Inputs) -> None:
    for shape in ((128, 256, 3), (512, 2000, 7)):
        given = "{} channels, {:,} RoIs, {} bins a side".format(*shape)
        bench.row("Deformable pooling", given, *(bench.time(_pooling, ours, *shape) for ours in (True, False)))
