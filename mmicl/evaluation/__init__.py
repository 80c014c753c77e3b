"""Metrics beyond mmdet's VOC and COCO mAP."""

from .corloc import CorLocMetric
from .voc import VOCAsCocoMetric, VOCSubmission

__all__ = ["CorLocMetric", "VOCAsCocoMetric", "VOCSubmission"]
