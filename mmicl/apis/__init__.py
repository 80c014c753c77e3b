"""mmicl from Python."""

from mmicl.retrieval.retriever import Retriever

from .detector import Detector
from .evaluate import evaluate
from .export import export
from .fit import fit

__all__ = ["Detector", "Retriever", "evaluate", "export", "fit"]
