"""The second stage: the boxes that teach the heads, found from the features and the tags alone."""

from .cropping import CropAroundSeeds
from .extent_cue import ExtentCue
from .pasting import PasteInstances
from .records import Seeds, SeedSource, TaggedFeatures
from .stage import LoadSeeds

__all__ = ["CropAroundSeeds", "ExtentCue", "LoadSeeds", "PasteInstances", "SeedSource", "Seeds", "TaggedFeatures"]
