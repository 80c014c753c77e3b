"""The last stage: the detector and its heads.

Shapes in docstrings: B images, R proposals, S seeds, C classes (the background is class C), T tags of an image, N
memory slots for each class, L length of a proposal's feature vector, D channels, H x W cells of a feature map. Boxes
are x1 y1 x2 y2.
"""

from .detector import TagDetector
from .heads.layers import RefinementHead, RoIEmbedding, WSDDNHead
from .heads.neck import LinearNeck
from .heads.proposer import DenseProposer
from .heads.roi_extractor import RoIExtractor
from .heads.roi_head import RefinementRoIHead
from .icl.losses import InstanceContrastiveLoss
from .icl.memory import MemoryBank
from .icl.mining import MemoryAwareMiner, SeedWeigher, TopBoxMiner
from .icl.peers import ClusterCentreMiner, TopShareMiner
from .icl.sampling import IoUSampler, MemoryAwareSampler
from .postprocess import GreedyNMS, MatrixNMS, SoftNMS
from .seeded import SeedProposalSampler
from .tta import ProposalAveragingTTA

__all__ = [
    "ClusterCentreMiner",
    "DenseProposer",
    "GreedyNMS",
    "InstanceContrastiveLoss",
    "IoUSampler",
    "LinearNeck",
    "MatrixNMS",
    "MemoryAwareMiner",
    "MemoryAwareSampler",
    "MemoryBank",
    "ProposalAveragingTTA",
    "RefinementHead",
    "RefinementRoIHead",
    "RoIEmbedding",
    "RoIExtractor",
    "SeedProposalSampler",
    "SeedWeigher",
    "SoftNMS",
    "TagDetector",
    "TopBoxMiner",
    "TopShareMiner",
    "WSDDNHead",
]
