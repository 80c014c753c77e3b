"""Tagged and captioned images, and the transforms that bring them to a model."""

from .captioned import CaptionDataset
from .public import CocoTagDataset, VOCTagDataset
from .sampler import RoundSampler
from .tagged import TaggedImageDataset
from .transforms import LoadImageFromFile, ResizeView

__all__ = [
    "CaptionDataset",
    "CocoTagDataset",
    "LoadImageFromFile",
    "ResizeView",
    "RoundSampler",
    "TaggedImageDataset",
    "VOCTagDataset",
]
