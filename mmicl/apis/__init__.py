"""mmicl from Python."""

from mmicl.retrieval.retriever import Retriever

from .detector import Detector
from .fit import fit

__all__ = ["Detector", "Retriever", "fit"]
