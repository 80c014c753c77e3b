"""Compute something for each photo once, and keep it on disk."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from mmengine.dist import barrier, get_dist_info
from mmengine.logging import print_log
from torch import Tensor

from mmicl.cache import make_room
from mmicl.compute import parallel_map, progress
from mmicl.errors import UserError
from mmicl.files import file_digest
from mmicl.io.images import Photo, image_shape, read_photo, refuse_images, unreadable
from mmicl.tensor_cache import TensorCache


def content_keys(paths: Iterable[str]) -> dict[str, str]:
    """The hash of each photo's content, so that a renamed photo is found again and an edited one is not."""

    def key(path: str) -> tuple[str, str]:
        try:
            return path, file_digest(path)
        except OSError:
            return path, "unreadable"  # never stored, so it is reported with the photos that cannot be decoded

    return dict(parallel_map(key, dict.fromkeys(paths)))


class PhotoCache:
    """An entry for each of some photos.

    Args:
        kind: What the entries are, for messages and the folder's name.
        recipe: Everything apart from a photo's key that decides what is computed.
        keys: For each photo's path, what stands for it, such as :func:`content_keys` gives.
    """

    def __init__(self, kind: str, recipe: Mapping, keys: Mapping[str, str]) -> None:
        self.kind, self.recipe, self.keys = kind, recipe, keys
        self.entries = TensorCache(kind, recipe)

    def missing(self, paths: Iterable[str] | None = None) -> list[str]:
        return [path for path in (self.keys if paths is None else paths) if self.keys[path] not in self.entries]

    def fill(self, compute: Callable[[str], Mapping[str, Tensor]], missing: Sequence[str], size: int = 0) -> None:
        """Compute the ``missing`` entries, which take ``size`` bytes. Every rank must call this, and takes a share."""
        if missing:
            print_log(f"Caching {self.kind} of {len(missing)} images in {self.entries.folder}", "current")
            make_room(size)
        rank, world_size = get_dist_info()
        # The second round has work only where the ranks do not share a disk.
        for share in (list(self.keys)[rank::world_size], self.keys):
            todo = self.missing(share) if missing else []
            done = parallel_map(lambda path: self.entries.put(self.keys[path], compute(path)), todo)
            title = f"Caching {self.kind}" + f" ({size / 1e9:.2f} GB)" * (size > 1e7)
            for _ in progress(done, title, len(todo), quiet=rank > 0):
                pass
            barrier()

    def fill_from_pixels(
        self,
        compute: Callable[[Photo], Mapping[str, Tensor]],
        entry_size: Callable[[tuple[int, int]], int],
        min_side: int,
    ) -> None:
        """:meth:`fill`, once all photos are known to be readable and the disk to have room.

        Args:
            compute: From a photo to its entry.
            entry_size: From a photo's height and width to the bytes of its entry.
            min_side: See :func:`read_photo`.
        """

        def entry(path: str) -> Mapping[str, Tensor]:
            photo = read_photo(path, min_side)
            if file_digest(path) != self.keys[path]:
                raise UserError(f"{path} changed while it was being read. Run the same command again.")
            return compute(photo)

        missing = self.missing()
        refuse_images(list(unreadable(missing).values()))
        self.fill(entry, missing, sum(entry_size(image_shape(path)) for path in missing))

    def load(self, path: str, without: Sequence[str] = ()) -> dict[str, Tensor]:
        entry = self.entries.get(self.keys[path], without)
        if entry is None:
            raise UserError(
                f"The cache in {self.entries.folder} lost its entry for {path}. Run the same command again."
            )
        return entry
