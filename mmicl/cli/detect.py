"""``mmicl detect``."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mmicl.apis import Detector
from mmicl.errors import UserError
from mmicl.files import write_atomically
from mmicl.io.outputs import check_suffix
from mmicl.io.results import PhotoBoxes, voc_text, write_coco, yolo_text
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.report.drawing import draw_boxes, is_drawing, is_original

from .batch import Batch

PER_PHOTO_FORMATS = {"voc": (".xml", voc_text), "yolo": (".txt", yolo_text)}
DRAWING_SIDE = 2000


def _limit_to_tags(batch: Batch, source: Path, detector: Detector) -> dict[Path, list[str]]:
    """Each photo's tags. Photos that the file does not list leave the batch."""
    tagged = read_tags(PhotoFolder(batch.root), source)
    tags = {
        photo: [tagged.classes[i] for i in labels] for photo, labels in tagged.labels.items() if photo in batch.names
    }
    detector.labels_of(sorted({tag for each in tags.values() for tag in each}))
    batch.keep(tags, f"that {source} does not list")
    batch.problems += tagged.problems
    return tags


def _drawings(batch: Batch, folder: Path) -> dict[Path, Path]:
    """Where each photo's picture goes. Not even ``--overwrite`` lets one take the place of a photo."""
    inside = folder.resolve()
    batch.keep(
        [each for each in batch.names if not (inside in each.resolve().parents and is_drawing(each))], "that mmicl drew"
    )
    drawings = batch.files_in(folder, ".jpg")
    if photo := next(filter(is_original, drawings.values()), None):
        raise UserError(
            f"Drawing to {folder} would replace the photos themselves, such as {photo}. Choose another folder."
        )
    return drawings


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
    own_tags = _limit_to_tags(batch, tags, detector) if tags else {}
    drawings, files, others = _drawings(batch, draw) if draw else {}, {}, []
    if out and out_format == "coco":
        check_suffix(out, ".json")
        others = [out]
    elif out:
        suffix, to_text = PER_PHOTO_FORMATS[out_format]
        files, others = batch.files_in(out, suffix), [out / "classes.txt"] * (out_format == "yolo")
    outputs = [*drawings.values(), *files.values(), *others]
    annotations = list(tags.rglob("*")) if tags and tags.is_dir() else []
    batch.claim(outputs, detector.path, tags, *annotations, overwrite=overwrite)
    if out_format == "yolo":
        write_atomically(others[0], "".join(f"{name}\n" for name in detector.classes))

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
