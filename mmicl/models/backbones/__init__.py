from .dinov2 import DINOv2
from .vgg import DilatedVGG16

__all__ = ["DINOv2", "DilatedVGG16"]
