"""Two-tower image-text retrieval."""

from .model import BriVL
from .negatives import InBatchNegatives, QueuedNegatives
from .text_encoder import TextEncoder

__all__ = ["BriVL", "InBatchNegatives", "QueuedNegatives", "TextEncoder"]
