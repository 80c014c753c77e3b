"""Reading which photo has which tags, from tables, annotation sets or folder names. Needs no torch."""

from .collect import TaggedPhotos, read_tags
from .photos import PhotoFolder

__all__ = ["PhotoFolder", "TaggedPhotos", "read_tags"]
