"""``mmicl detect`` and ``mmicl propose``: work through files and folders, and write the results."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from mmengine.registry import DefaultScope
from tqdm import tqdm

from mmicl.compute import Result, keep_freed_memory, parallel_map, select_device
from mmicl.datasets.images import ImageError, read_photo
from mmicl.errors import UserError, bullet_list
from mmicl.files import write_atomically
from mmicl.registry import MODELS
from mmicl.tags import PhotoFolder, read_tags
from mmicl.tags.photos import list_photos

from .detector import Detector
from .drawing import draw_boxes
from .export import PhotoBoxes, voc_text, write_coco, write_proposal_file, yolo_text
from .recipe import default_config

PER_PHOTO_FORMATS = {"voc": (".xml", voc_text), "yolo": (".txt", yolo_text)}
DRAWING_SIDE = 2000


class Batch:
    """The photos in some files and folders, named relative to the folder that holds them all.

    One that cannot be read is noted in ``problems`` and stops no other.
    """

    def __init__(self, inputs: Sequence[Path]) -> None:
        inputs = [Path(os.path.normpath(path.absolute())) for path in inputs]
        self.root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in inputs]))
        found = (photo for path in inputs for photo in (list_photos(path) if path.is_dir() else [path]))
        self.names = {photo: photo.relative_to(self.root).as_posix() for photo in found}
        self.problems: list[str] = []
        if not self.names:
            raise UserError(f"There are no photos in {', '.join(map(str, inputs))}.")

    def outputs(self, folder: Path, suffix: str, *, overwrite: bool) -> dict[Path, Path]:
        """A file under ``folder`` for each photo. Refuses before any work if one would be lost."""
        files = {photo: (folder / name).with_suffix(suffix) for photo, name in self.names.items()}
        uses = Counter(str(file).casefold() for file in files.values())
        if clashes := [self.names[photo] for photo, file in files.items() if uses[str(file).casefold()] > 1]:
            raise UserError(f"These photos would share a file in {folder}. Rename them:{bullet_list(clashes, 20)}")
        existing = [file for file in files.values() if file.exists()]
        if {file.resolve() for file in existing} & {photo.resolve() for photo in files}:
            raise UserError(f"Writing to {folder} would replace the photos themselves. Choose another folder.")
        if existing and not overwrite:
            raise UserError(f"{existing[0]} exists already. Choose another folder, or add --overwrite.")
        return files

    def run(self, work: Callable[[Path], Result], description: str) -> Iterator[Result]:
        def attempt(photo: Path) -> Result | None:
            try:
                return work(photo)
            except ImageError as error:
                self.problems.append(error.summary)
                return None

        results = parallel_map(attempt, self.names)
        return filter(None, tqdm(results, description, len(self.names), unit="photo", disable=len(self.names) < 5))

    def raise_problems(self) -> None:
        if self.problems:
            raise UserError(f"These photos were left out:{bullet_list(sorted(self.problems))}")


def check_out_file(out: Path, suffixes: Sequence[str], source: Path | None = None) -> None:
    if out.is_dir() or out.suffix.lower() not in suffixes:
        raise UserError(f"--out must name a {' or '.join(suffixes)} file, not {out}.")
    if source and out.resolve() == source.resolve():
        raise UserError(f"--out would replace its own input {source}. Choose another name.")


def _limit_to_tags(batch: Batch, source: Path, detector: Detector) -> dict[Path, list[str]]:
    """Each photo's tags. Photos that the file does not list leave the batch."""
    tagged = read_tags(PhotoFolder(batch.root), source)
    tags = {
        photo: [tagged.classes[i] for i in labels] for photo, labels in tagged.labels.items() if photo in batch.names
    }
    detector.labels_of(sorted({tag for each in tags.values() for tag in each}))
    if unlisted := len(batch.names) - len(tags):
        print(f"Skipped {unlisted} photos that {source} does not list", file=sys.stderr)
    batch.names = {photo: batch.names[photo] for photo in tags}
    batch.problems += tagged.problems
    return tags


def detect_photos(
    model: str,
    inputs: Sequence[Path],
    *,
    out: Path | None,
    out_format: str,
    draw: Path | None,
    score_thr: float,
    tags: Path | None,
    overwrite: bool,
) -> None:
    """See ``mmicl detect --help``."""
    batch, detector = Batch(inputs), Detector(model)
    if draw and batch.root in draw.absolute().parents:  # an earlier run's pictures are not photos to work on
        batch.names = {photo: name for photo, name in batch.names.items() if draw.absolute() not in photo.parents}
    own_tags = _limit_to_tags(batch, tags, detector) if tags else {}
    drawings = batch.outputs(draw, ".jpg", overwrite=overwrite) if draw else {}
    files = {}
    if out and out_format == "coco":
        check_out_file(out, [".json"], tags)
    elif out:
        suffix, to_text = PER_PHOTO_FORMATS[out_format]
        files = batch.outputs(out, suffix, overwrite=overwrite)
        if out_format == "yolo":
            if out / "classes.txt" in files.values() or ((out / "classes.txt").exists() and not overwrite):
                raise UserError(f"The list of classes cannot go to {out / 'classes.txt'}: that name is taken.")
            write_atomically(out / "classes.txt", "".join(f"{name}\n" for name in detector.classes))

    def work(path: Path) -> PhotoBoxes:
        sample = detector(path, score_thr=score_thr, tags=own_tags.get(path))
        photo = PhotoBoxes.of(path, batch.names[path], sample.ori_shape, sample.pred_instances)
        if files:
            write_atomically(files[path], to_text(photo, detector.classes))
        if drawings:
            write_atomically(drawings[path], draw_boxes(photo, detector.classes, max_side=DRAWING_SIDE))
        return photo

    photos = list(batch.run(work, "Detecting"))
    if not out:
        for photo in photos:
            for box, score, label in photo.rows():
                print(photo.name, detector.classes[label], f"{score:.2f}", *map(round, box), sep="\t")
    elif not files and photos:
        write_coco(out, photos, detector.classes)
    written = " and ".join(str(path) for path in (out, draw) if path and photos)
    count = sum(len(photo.boxes) for photo in photos)
    print(f"Photos: {len(photos)}. Boxes: {count}." + (f" Written to {written}" if written else ""), file=sys.stderr)
    batch.raise_problems()


def propose_photos(inputs: Sequence[Path], *, out: Path, max_proposals: int) -> None:
    """See ``mmicl propose --help``."""
    check_out_file(out, [".json", ".pkl"])
    batch, cfg = Batch(inputs), default_config().proposer
    cfg.grouping.max_proposals = max_proposals
    keep_freed_memory()
    with DefaultScope.overwrite_default_scope("mmicl"):
        proposer = MODELS.build(cfg).to(select_device())

    def work(path: Path) -> PhotoBoxes:
        photo = read_photo(path, proposer.resize.min_side)
        found = proposer(photo)
        found.labels = torch.zeros(len(found), dtype=torch.uint8)
        return PhotoBoxes.of(path, batch.names[path], photo.shape, found)

    if photos := list(batch.run(work, "Proposing")):
        if out.suffix.lower() == ".pkl":
            write_proposal_file(out, photos)
        else:
            write_coco(out, photos, ["object"])
        print(f"Proposals for {len(photos)} photos, written to {out}", file=sys.stderr)
    batch.raise_problems()
