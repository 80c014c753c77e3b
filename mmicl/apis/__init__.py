"""mmicl from Python."""

from .detector import Detector
from .fit import fit
from .search import Retriever

__all__ = ["Detector", "Retriever", "fit"]
