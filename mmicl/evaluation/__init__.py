"""Metrics of detection and retrieval."""

from .corloc import CorLocMetric
from .retrieval import RetrievalMetric
from .voc import VOCAsCocoMetric, VOCMetric, VOCSubmission

__all__ = ["CorLocMetric", "RetrievalMetric", "VOCAsCocoMetric", "VOCMetric", "VOCSubmission"]
