"""Compute something from each image file once, and keep it on disk."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mmengine.dist import barrier, get_dist_info
from mmengine.logging import print_log
from torch import Tensor
from tqdm import tqdm

from mmicl.cache import TensorCache
from mmicl.compute import parallel_map
from mmicl.errors import UserError
from mmicl.files import file_digest

from .images import Photo, check_images, read_photo


class ImageCache:
    """Entries are named by the image file's content, so a renamed photo is found again and an edited one is not.

    Args:
        kind: What the entries are, for messages and the folder's name.
        recipe: Everything apart from the image that decides what is computed.
    """

    def __init__(self, kind: str, recipe: Mapping[str, Any]) -> None:
        self.kind = kind
        self.store = TensorCache(kind, recipe)
        self._keys: dict[str, str] = {}

    def fill(
        self,
        paths: Sequence[str],
        compute: Callable[[Photo], Mapping[str, Tensor]],
        entry_size: Callable[[tuple[int, int]], int],
        min_side: int,
    ) -> None:
        """Compute the entries that are missing. Every rank must call this, and takes a share.

        Args:
            paths: Image files.
            compute: From a photo to its entry.
            entry_size: From an image's height and width to the bytes of its entry.
            min_side: See :func:`read_photo`.
        """
        self._keys = {path: _key(path) for path in paths}
        missing = self._missing(paths)
        size = sum(map(entry_size, check_images(missing)))
        if missing:
            print_log(
                f"Caching {self.kind} of {len(missing)} images: {size / 1e9:.2f} GB in {self.store.folder}", "current"
            )
            self.store.require_space(size)

        def add(path: str) -> None:
            photo = read_photo(path, min_side)
            if _key(path) != self._keys[path]:
                raise UserError(f"{path} changed while it was being read. Run the same command again.")
            self.store.put(self._keys[path], compute(photo))

        rank, world_size = get_dist_info()
        # The second round has work only where the ranks do not share a disk.
        for share in (paths[rank::world_size], paths):
            todo = self._missing(share) if missing else []
            for _ in tqdm(
                parallel_map(add, todo),
                f"Caching {self.kind} ({size / 1e9:.2f} GB)",
                len(todo),
                disable=rank > 0 or not todo,
            ):
                pass
            barrier()

    def _missing(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if not self._keys[path] or self._keys[path] not in self.store]

    def __contains__(self, path: object) -> bool:
        return path in self._keys

    def load(self, path: str) -> dict[str, Tensor]:
        """The entry of an image that :meth:`fill` was given."""
        entry = self.store.get(self._keys[path])
        if entry is None:
            raise UserError(f"The cache in {self.store.folder} lost its entry for {path}. Run the same command again.")
        return entry


def _key(path: str) -> str:
    """Empty for a file that cannot be read, which ``check_images`` then reports together with the others."""
    try:
        return file_digest(path)
    except OSError:
        return ""
