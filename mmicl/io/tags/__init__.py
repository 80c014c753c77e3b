"""Reading which photo has which tags, from tables, annotation sets or folder names."""

from mmicl.io.photos import PhotoFolder

from .collect import TaggedPhotos, read_boxed, read_tags

__all__ = ["PhotoFolder", "TaggedPhotos", "read_boxed", "read_tags"]
