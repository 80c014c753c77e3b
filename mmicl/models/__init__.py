"""The detector and its parts.

Shapes in docstrings: R proposals, C classes (the background is class C), T tags of an image, N memory slots for each
class, L length of a proposal's feature vector, D channels, H x W cells of a feature map. Boxes are x1 y1 x2 y2.
"""

from .backbones import DilatedVGG16, DINOv2
from .brivl import BriVL, InBatchNegatives, QueuedNegatives, TextEncoder
from .detector import TagDetector
from .extent_cue import ExtentCue
from .grouping import RegionGrouping, RegionProposer
from .heads import RefinementHead, RoIEmbedding, WSDDNHead
from .losses import InstanceContrastiveLoss
from .memory import MemoryBank
from .mining import MemoryAwareMiner, SeedWeigher, TopBoxMiner
from .neck import LinearNeck
from .pasting import InstancePaste
from .postprocess import GreedyNMS, MatrixNMS, SoftNMS
from .preprocessor import ImagePreprocessor
from .roi_extractor import RoIExtractor
from .roi_head import RefinementRoIHead
from .sampling import IoUSampler, MemoryAwareSampler, SeedProposalSampler
from .tta import ProposalAveragingTTA

__all__ = [
    "BriVL",
    "DINOv2",
    "DilatedVGG16",
    "ExtentCue",
    "GreedyNMS",
    "ImagePreprocessor",
    "InBatchNegatives",
    "InstanceContrastiveLoss",
    "InstancePaste",
    "IoUSampler",
    "LinearNeck",
    "MatrixNMS",
    "MemoryAwareMiner",
    "MemoryAwareSampler",
    "MemoryBank",
    "ProposalAveragingTTA",
    "QueuedNegatives",
    "RefinementHead",
    "RefinementRoIHead",
    "RegionGrouping",
    "RegionProposer",
    "RoIEmbedding",
    "RoIExtractor",
    "SeedProposalSampler",
    "SeedWeigher",
    "SoftNMS",
    "TagDetector",
    "TextEncoder",
    "TopBoxMiner",
    "WSDDNHead",
]
