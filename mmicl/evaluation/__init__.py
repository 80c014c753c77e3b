"""Metrics beyond mmdet's VOC and COCO mAP."""

from .corloc import CorLocMetric
from .retrieval import RetrievalMetric
from .voc import VOCAsCocoMetric, VOCSubmission

__all__ = ["CorLocMetric", "RetrievalMetric", "VOCAsCocoMetric", "VOCSubmission"]
