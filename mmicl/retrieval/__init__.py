"""Two-tower image-text retrieval: BriVL, search, and tags from captions."""

from .brivl import BriVL
from .caption_cache import LoadCaptionFeatures
from .negatives import InBatchNegatives, QueuedNegatives
from .text_encoder import TextEncoder

__all__ = ["BriVL", "InBatchNegatives", "LoadCaptionFeatures", "QueuedNegatives", "TextEncoder"]
