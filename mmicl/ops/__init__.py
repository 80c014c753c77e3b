"""Tensor functions for CPU and GPU that know nothing of configs."""

from .matrix_nms import matrix_nms
from .max_pool import max_roi_pool
from .roi_pool import average_roi_pool, deform_roi_pool

__all__ = ["average_roi_pool", "deform_roi_pool", "matrix_nms", "max_roi_pool"]
