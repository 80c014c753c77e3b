"""The first stage: what a backbone makes of a photo, and the store that keeps it."""

from .backbones import DilatedVGG16, FrozenCNN, ViT
from .maps import Features
from .preprocessor import ImagePreprocessor
from .store import FeatureStore
from .transforms import LoadFeatures, PackTaggedInputs, Preparation, PreparedTransform
from .views import View

__all__ = [
    "DilatedVGG16",
    "FeatureStore",
    "Features",
    "FrozenCNN",
    "ImagePreprocessor",
    "LoadFeatures",
    "PackTaggedInputs",
    "Preparation",
    "PreparedTransform",
    "ViT",
    "View",
]
