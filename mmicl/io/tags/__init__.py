"""Reading which photo has which tags, from tables, annotation sets or folder names."""

from mmicl.io.photos import PhotoFolder

from .collect import TaggedPhotos, read_boxed, read_tags
from .drawn import with_drawn

__all__ = ["PhotoFolder", "TaggedPhotos", "read_boxed", "read_tags", "with_drawn"]
