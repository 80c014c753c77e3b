"""mmicl from Python."""

from .detector import Detector
from .fit import fit

__all__ = ["Detector", "fit"]
