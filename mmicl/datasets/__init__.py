"""Tagged and captioned images, and the transforms that bring them to a model."""

from .captioned import CaptionDataset
from .proposals import ComputeProposals, LoadMCGProposals
from .public import CocoTagDataset, VOCTagDataset
from .tagged import TaggedImageDataset
from .transforms import LoadImageFromFile, PackTaggedInputs, ResizeView

__all__ = [
    "CaptionDataset",
    "CocoTagDataset",
    "ComputeProposals",
    "LoadImageFromFile",
    "LoadMCGProposals",
    "PackTaggedInputs",
    "ResizeView",
    "TaggedImageDataset",
    "VOCTagDataset",
]
