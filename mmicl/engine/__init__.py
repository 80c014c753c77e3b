"""What mmengine's training loop needs to run our detectors."""

from .checkpoint import CheckpointFormatHook
from .devices import AmpOptimWrapper, MMDistributedDataParallel, TotalBatchHook
from .drawn_boxes import DrawnBoxesHook
from .hooks import EpochSeedHook, ICLMemoryHook
from .mined import MinedBoxesHook
from .runner import TagRunner
from .stages import StageHook

__all__ = [
    "AmpOptimWrapper",
    "CheckpointFormatHook",
    "DrawnBoxesHook",
    "EpochSeedHook",
    "ICLMemoryHook",
    "MMDistributedDataParallel",
    "MinedBoxesHook",
    "StageHook",
    "TagRunner",
    "TotalBatchHook",
]
