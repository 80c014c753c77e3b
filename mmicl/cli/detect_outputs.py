"""What ``mmicl detect`` writes, and where."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmicl.errors import UserError
from mmicl.files import atomic_path, write_atomically
from mmicl.io import label_studio, spreadsheets, yolo_dataset
from mmicl.io.crops import Crops
from mmicl.io.images import read_photo
from mmicl.io.outputs import check_suffix
from mmicl.io.photos import is_clip_name
from mmicl.io.results import PhotoBoxes, coco_text, voc_text, write_pieces, yolo_text
from mmicl.report.drawing import draw_boxes, is_drawing, is_original

from .batch import Batch

FOLDER_FORMATS = ("voc", "yolo", "yolo-dataset")
DRAWING_SIDE = 2000


@dataclass(frozen=True)
class Targets:
    """The options that name outputs."""

    out: Path | None = None
    out_format: str | None = None
    counts: Path | None = None
    draw: Path | None = None
    crops: Path | None = None

    def __post_init__(self) -> None:
        if self.counts:
            check_suffix(self.counts, *spreadsheets.SUFFIXES)
        if not self.out and self.out_format not in (None, "coco"):
            raise UserError(f"--format {self.out_format} needs --out, the place to write to.")
        if self.out and self.out_format not in FOLDER_FORMATS:
            check_suffix(self.out, ".json", *(() if self.out_format else spreadsheets.SUFFIXES))

    @property
    def annotations(self) -> str | None:
        """The format of ``out``, if it is one that describes photos alone."""
        if not self.out:
            return None
        return self.out_format or ("coco" if self.out.suffix.lower() == ".json" else None)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.out, self.counts, self.draw, self.crops) if path]

    @property
    def journal(self) -> Path | None:
        """In the first output if that is a folder, or else beside it."""
        if not (first := next(iter(self.paths), None)):
            return None
        is_file = first == self.counts or (first == self.out and self.out_format not in FOLDER_FORMATS)
        return first.with_name(f".{first.name}.progress") if is_file else first / ".progress"

    def narrow(self, batch: Batch) -> None:
        """Take out of the batch what an earlier run wrote, and clips if no output could tell of them."""
        if folders := {folder.resolve() for folder in (self.draw, self.crops) if folder}:
            inside = (each for each in batch.names if folders.intersection(each.resolve().parents))
            drawn = set(filter(is_drawing, inside))
            batch.keep([each for each in batch.names if each not in drawn], "photos that mmicl drew")
        if self.annotations and self.paths == [self.out]:
            why = f"clips, which {self.annotations} cannot describe. For those, use --out boxes.csv or --counts"
            batch.keep([each for each in batch.names if not is_clip_name(each.name)], why)
        if self.out and self.out_format == "yolo-dataset" and batch.would_find(self.out):
            raise UserError(f"The copies in {self.out} would be taken for photos next time. Choose a folder outside.")
        if not batch.names:
            raise UserError("That leaves nothing to detect in.")


class Outputs:
    """The files of each photo, which are written at once, and those about them all, which are written at the end."""

    def __init__(self, targets: Targets, batch: Batch, classes: Sequence[str], thresholds: Sequence[float]) -> None:
        self.targets, self.batch, self.classes, self.thresholds = targets, batch, classes, thresholds
        self.crops = targets.crops and Crops(targets.crops, classes)
        self.old_crops = self.crops.existing() if self.crops else {}
        photos = [name for name in batch.names.values() if not is_clip_name(name)]
        self.parts = yolo_dataset.split(photos) if targets.out_format == "yolo-dataset" else {}
        self._refuse_originals()

    def _refuse_originals(self) -> None:
        """Not even ``--overwrite`` lets a drawing or a crop take the place of a photo."""
        for name in self.batch.names.values():
            for file in filter(is_original, filter(None, [self.drawing(name), *self.old_crops.get(name, ())])):
                raise UserError(f"Writing {file} would replace the photos themselves. Choose another folder.")

    def drawing(self, name: str) -> Path | None:
        return self.targets.draw and (self.targets.draw / name).with_suffix(".mp4" if is_clip_name(name) else ".jpg")

    def _annotation(self, name: str) -> Sequence[Path]:
        """A photo's own file in ``out``, after that of its copy if there is one."""
        out, kind = self.targets.out, self.targets.out_format
        if not out or kind not in FOLDER_FORMATS or is_clip_name(name):
            return []
        if self.parts:
            return yolo_dataset.places(out, name, self.parts[name])
        return [(out / name).with_suffix(".xml" if kind == "voc" else ".txt")]

    def files_of(self, name: str) -> list[Path]:
        return [*filter(None, [self.drawing(name)]), *self._annotation(name), *self.old_crops.get(name, ())]

    def remove_old_crops(self, name: str) -> None:
        for file in self.old_crops.pop(name, ()):
            file.unlink(missing_ok=True)

    def write(self, photo: PhotoBoxes, pixels: np.ndarray | None = None) -> None:
        """A photo's files, or those of a frame that has these ``pixels``."""
        if files := self._annotation(photo.name):
            if self.parts:
                write_atomically(files[0], yolo_dataset.picture(photo.path, files[0].suffix))
            voc = self.targets.out_format == "voc"
            write_atomically(files[-1], voc_text(photo, self.classes, self.thresholds) if voc else yolo_text(photo))
        if self.crops and len(photo.boxes):
            self.crops.write(photo, read_photo(photo.path).pixels if pixels is None else pixels)
        if pixels is None and (drawing := self.drawing(photo.name)):
            write_atomically(drawing, draw_boxes(photo, self.classes, max_side=DRAWING_SIDE))

    def summaries(self, frames: Callable[[], Iterator[PhotoBoxes]] = lambda: iter(())) -> list[tuple[Path, Iterable]]:
        """The files about all the photos, each with its rows or its pieces of text."""
        out, kind, classes = self.targets.out, self.targets.annotations, self.classes
        stated = dict(zip(classes, self.thresholds))
        photos = (each for each in frames() if each.time is None)
        files: list[tuple[Path, Iterable]] = []
        if out and not kind:
            files = [(out, spreadsheets.box_rows(frames(), classes, self.thresholds))]
        elif out and kind == "coco":
            files = [(out, coco_text(photos, classes, thresholds=stated))]
        elif out and kind == "label-studio":
            tasks = label_studio.tasks_text(photos, classes, self.batch.root.name, thresholds=stated)
            files = [(out, tasks), (out.with_suffix(".config.xml"), [label_studio.labeling_config(classes)])]
        elif out and kind == "yolo":
            files = [(out / "classes.txt", [f"{name}\n" for name in classes])]
            files.append((out / "thresholds.json", [json.dumps(stated)]))
        elif out and kind == "yolo-dataset":
            parts = {self.parts[photo.name] for photo in photos}
            files = [(out / "data.yaml", [yolo_dataset.data_yaml(classes, parts, thresholds=stated)])]
        if self.targets.counts:
            files.append((self.targets.counts, spreadsheets.count_rows(frames(), classes, self.thresholds)))
        return files

    def write_summaries(self, frames: Callable[[], Iterator[PhotoBoxes]]) -> None:
        """All appear together."""
        writers: dict[str, Callable] = {".csv": spreadsheets.write_csv, ".xlsx": spreadsheets.write_xlsx}
        with ExitStack() as stack:
            for path, content in self.summaries(frames):
                writers.get(path.suffix.lower(), write_pieces)(stack.enter_context(atomic_path(path)), content)
