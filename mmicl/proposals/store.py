"""Look up an image's proposals in a folder of per-image files or in one file for a whole split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np

from mmicl.cache import announce_run, cache_root, make_room, mark_used
from mmicl.errors import UserError
from mmicl.files import atomic_path, file_digest, write_atomically

from .formats import parse_proposals


def _short_id(name: str) -> str:
    """``000005.jpg``, ``000005`` and Detectron's ``5`` are one image; so are ``2008_000001`` and ``2008000001``."""
    stem = re.sub(r"\.(jpe?g|png|webp|bmp|tiff?|gif)$", "", PurePosixPath(name).name, flags=re.IGNORECASE)
    return str(int(stem.replace("_", ""))) if re.fullmatch(r"[0-9]+|[0-9]{4}_[0-9]{6}", stem) else stem


class ProposalStore:
    """The proposals under ``path``, read one image at a time.

    A whole-split file is unpacked once into the cache and then memory-mapped, so DataLoader workers share one copy.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not self.path.exists():
            raise UserError(f"The proposals {self.path} do not exist. Correct the path, or use the built-in proposals.")
        ids: list[str] | None
        if self.path.is_dir():
            self._files = sorted(file for file in self.path.rglob("*.mat") if not file.name.startswith("."))
            ids, self.convention = [file.stem.removesuffix("_boxes") for file in self._files], "yxyx1"
            self._length = len(self._files)
        else:
            self._files = []
            self._packed = cache_root() / "proposal-files" / f"{file_digest(self.path)}.npy"
            announce_run(cache_root())
            index = self._unpack()
            ids, self.convention, self._ends = index["ids"], index["convention"], np.array([0, *index["ends"]])
            self._length = len(index["ends"])
        self.has_ids = ids is not None
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(ids or []):
            for key in {name, _short_id(name)}:
                self._positions[key].append(position)

    def _unpack(self) -> dict:
        index_path = self._packed.with_suffix(".json")
        if not (index_path.exists() and self._packed.exists()):
            parsed = parse_proposals(self.path)
            make_room(sum(rows.nbytes for rows in parsed.rows))
            with atomic_path(self._packed) as scratch, scratch.open("wb") as file:
                np.save(file, np.concatenate([np.empty((0, 5), np.float32), *parsed.rows]))
            ends = np.cumsum([len(rows) for rows in parsed.rows]).tolist()
            write_atomically(index_path, json.dumps(dict(ids=parsed.ids, convention=parsed.convention, ends=ends)))
        mark_used(self._packed)
        return json.loads(index_path.read_bytes())

    def __len__(self) -> int:
        return self._length

    def find(self, names: Iterable[str]) -> int | None:
        """The position of the image that goes by one of these names, the most exact one first."""
        for key in (key for name in names for key in (name, _short_id(name))):
            positions = self._positions.get(key, [])
            if len(positions) > 1:
                raise UserError(f"{self.path} has {len(positions)} entries for the image {key}. Keep one of them.")
            if positions:
                return positions[0]
        return None

    def __getitem__(self, position: int) -> np.ndarray:
        """(R, 5) boxes, in the file's own convention, and scores."""
        if self._files:
            return parse_proposals(self._files[position]).rows[0]
        return np.array(np.load(self._packed, mmap_mode="r")[self._ends[position] : self._ends[position + 1]])
