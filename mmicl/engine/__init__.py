"""What mmengine's training loop needs to run our detectors."""

from .checkpoint import CheckpointFormatHook
from .devices import AmpOptimWrapper, MMDistributedDataParallel, TotalBatchHook
from .feature_cache import FeatureCacheHook
from .hooks import EpochSeedHook, ICLMemoryHook
from .runner import TagRunner
from .small_objects import SmallObjectHook

__all__ = [
    "AmpOptimWrapper",
    "CheckpointFormatHook",
    "EpochSeedHook",
    "FeatureCacheHook",
    "ICLMemoryHook",
    "MMDistributedDataParallel",
    "SmallObjectHook",
    "TagRunner",
    "TotalBatchHook",
]
