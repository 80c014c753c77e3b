from .frozen import FrozenBackbone
from .vgg import DilatedVGG16
from .vit import ViT

__all__ = ["DilatedVGG16", "FrozenBackbone", "ViT"]
