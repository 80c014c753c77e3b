from .cnn import FrozenCNN
from .vgg import DilatedVGG16
from .vit import ViT

__all__ = ["DilatedVGG16", "FrozenCNN", "ViT"]
