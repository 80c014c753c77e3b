"""Train an object detector from image tags, with MMDetection.

This module imports nothing, so that ``mmicl --help`` and ``mmicl setup`` work before mmcv is installed.
"""

__version__ = "0.2.0"

# Detections from this score on are shown and exported by default. On VOC07 val, precision and recall meet near it.
SCORE_THR = 0.6
