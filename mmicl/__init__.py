"""Train an object detector from image tags, with MMDetection.

This module imports nothing, so that ``mmicl --help`` and ``mmicl setup`` work before mmcv is installed.
"""

__version__ = "0.1.0"
