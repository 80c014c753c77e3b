"""The photos that a command was given."""

import os
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path

from mmicl.compute import Result, parallel_map, progress
from mmicl.errors import UserError, bullet_list
from mmicl.io.images import MAX_NAMED, ImageError
from mmicl.io.outputs import claim_outputs
from mmicl.io.photos import Listing, list_photos


class Batch:
    """The photos in some files and folders, named relative to the folder that holds them all.

    One that cannot be read is noted in ``problems`` and stops no other. ``clips`` counts videos in.
    """

    def __init__(self, inputs: Sequence[Path], *, clips: bool = False) -> None:
        inputs = [Path(os.path.normpath(path.absolute())) for path in inputs]
        self.folders = [path for path in inputs if path.is_dir()]
        self.root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in inputs]))
        listings = [list_photos(path, clips=clips) if path.is_dir() else Listing([path], []) for path in inputs]
        self.names = {photo: photo.relative_to(self.root).as_posix() for each in listings for photo in each.photos}
        self.problems: list[str] = []
        if others := [str(path.relative_to(self.root)) for each in listings for path in each.passed_over]:
            print(f"Skipped, in a format that is not read: {len(others)}{bullet_list(others, 5)}", file=sys.stderr)
        if not self.names:
            raise UserError(f"There are no photos{' or clips' * clips} in {', '.join(map(str, inputs))}.")

    def keep(self, photos: Iterable[Path], others: str) -> None:
        """Work on these alone, and say how many ``others`` there are."""
        before, self.names = len(self.names), {photo: self.names[photo] for photo in photos}
        if len(self.names) < before:
            print(f"Skipped {before - len(self.names)} {others}", file=sys.stderr)

    def would_find(self, folder: Path) -> bool:
        """Whether the same inputs would take in the photos of this folder."""
        return any(folder.resolve().is_relative_to(each.resolve()) for each in self.folders)

    def claim(
        self, outputs: Iterable[Path], *other_inputs: Path | None, overwrite: bool, own: Container[Path] = ()
    ) -> None:
        claim_outputs(outputs, inputs=[*self.names, *other_inputs], overwrite=overwrite, own=own)

    def run(
        self,
        work: Callable[[Path], Result],
        description: str,
        paths: Sequence[Path] | None = None,
        *,
        clips: bool = False,
    ) -> Iterator[Result]:
        """Work on all, or on these ``paths``: several photos at once, or ``clips`` one after another."""

        def attempt(photo: Path) -> Result | None:
            try:
                return work(photo)
            except ImageError as error:
                self.problems.append(error.summary)
                return None

        paths = list(self.names) if paths is None else paths
        results = map(attempt, paths) if clips else parallel_map(attempt, paths)
        return filter(None, progress(results, description, len(paths), unit="clip" if clips else "photo"))

    def raise_problems(self) -> None:
        if self.problems:
            raise UserError(f"These files were left out:{bullet_list(sorted(self.problems), MAX_NAMED)}")
