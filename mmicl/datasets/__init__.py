"""Tagged images, and the transforms that bring them to the detector."""

from .proposals import ComputeProposals, LoadMCGProposals
from .public import CocoTagDataset, VOCTagDataset
from .tagged import TaggedImageDataset
from .transforms import LoadImageFromFile, PackTaggedInputs, ResizeView

__all__ = [
    "CocoTagDataset",
    "ComputeProposals",
    "LoadImageFromFile",
    "LoadMCGProposals",
    "PackTaggedInputs",
    "ResizeView",
    "TaggedImageDataset",
    "VOCTagDataset",
]
