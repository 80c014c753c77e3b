"""``mmicl fit``: from a folder of tagged photos to a detector."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm

from mmicl.datasets.images import check_images
from mmicl.engine import TagRunner
from mmicl.errors import UserError
from mmicl.files import write_atomically
from mmicl.tags import PhotoFolder, TaggedPhotos, read_tags
from mmicl.tags.captions import read_captions
from mmicl.tags.photos import class_numbers, fold

from .caption_tags import derive_tags, split_classes, tags_csv
from .export import write_coco
from .model_file import save_model
from .recipe import adapted_config, config_text
from .report import write_report
from .review import review_photos

OUTPUTS = ("model.pth", "config.py", "boxes.json", "report.html", "train.json", "val.json")
CAPTION_OUTPUTS = ("tags.csv", "words.txt")
MAX_PHOTOS = 200_000
MAX_SIZE = 1400


@dataclass(frozen=True)
class FitResult:
    """``metrics`` has ``mAP`` and ``CorLoc`` from 0 to 1 if there were boxed photos to score."""

    model: Path
    log: Path
    metrics: dict[str, float]


class _ProgressBar(Hook):
    def before_train_epoch(self, runner: Runner) -> None:
        if not hasattr(self, "bar"):
            self.bar = tqdm(desc="Training", initial=runner.iter, total=runner.max_iters, unit="step", smoothing=0.01)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self.bar.update()
        if runner.iter + 1 == runner.max_iters:
            self.bar.close()


def _photo_list(tagged: TaggedPhotos, classes: list[str]) -> str:
    """The annotation file of a ``TaggedImageDataset``. Only a set that was read for scoring has boxes."""
    number = class_numbers(classes)
    items: list[dict] = []
    for photo, labels in tagged.labels.items():
        instances = [
            # mmdet's VOC metric counts the last pixel in.
            dict(bbox=np.subtract(box.corners, (0, 0, 1, 1)).tolist(), bbox_label=label, ignore_flag=int(box.ignored))
            for box in tagged.boxes.get(photo, ())
            if (label := number.get(fold(box.tag))) is not None
        ]
        tags = [number[key] for label in labels if (key := fold(tagged.classes[label])) in number]
        items.append(dict(img_id=len(items), img_path=str(photo.absolute()), tags=tags, instances=instances))
        if photo in tagged.unknown:
            items[-1]["unknown"] = tagged.unknown[photo]
    return json.dumps(dict(metainfo=dict(classes=classes), data_list=items))


def _read_boxed(val: Path, photos: PhotoFolder, classes: list[str]) -> TaggedPhotos:
    """The photos to score: among the training photos, or else beside their annotations."""
    boxed = read_tags(photos, val, with_boxes=True)
    if boxed.problems:
        beside = PhotoFolder(val.absolute().parent)
        if beside.photos:
            boxed = min(boxed, read_tags(beside, val, with_boxes=True), key=lambda each: len(each.problems))
    if not set(map(fold, boxed.classes)) & set(map(fold, classes)):
        raise UserError(f"{val} has no box of any of the classes {', '.join(classes)}.")
    return boxed


def _check_count(photos: int) -> None:
    if photos > MAX_PHOTOS:
        raise UserError(f"The limit is {MAX_PHOTOS} photos. Train on fewer.")


def _tags_from_captions(folder: PhotoFolder, source: Path, classes: list[str]) -> tuple[TaggedPhotos, dict[str, str]]:
    """The tags, and the text of the ``CAPTION_OUTPUTS``."""
    captioned = read_captions(folder, source)
    _check_count(len(captioned.captions))
    check_images(list(map(str, captioned.captions)), captioned.problems)
    if not captioned.captions:
        raise UserError(f"{source} has no captions.")
    tagged, words = derive_tags(captioned, classes)
    return tagged, dict(zip(CAPTION_OUTPUTS, (tags_csv(tagged, folder), words)))


def _claim(out: Path, outputs: Sequence[str], *, overwrite: bool) -> None:
    """``model.pth`` is written last, and so marks a finished run; ``work`` marks the folder as ours."""
    if overwrite:
        return
    if (out / "model.pth").exists():
        raise UserError(f"{out} holds a finished run. Choose another --out, or add --overwrite.")
    foreign = [name for name in outputs if (out / name).exists()]
    if foreign and not (out / "work" / "lock").exists():
        raise UserError(f"{out / foreign[0]} exists already. Choose another --out, or add --overwrite.")


def _train(cfg: Config, out: Path, tagged: TaggedPhotos) -> Runner:
    """Train, from the last checkpoint of the same config on the same photos if there is one."""
    text = config_text(cfg)
    write_atomically(out / "config.py", text)
    stamps = [(photo.stat().st_size, photo.stat().st_mtime_ns) for photo in tagged.labels]
    identity = hashlib.sha256(f"{text}{stamps}".encode() + (out / "train.json").read_bytes()).hexdigest()[:12]
    cfg = Config.fromfile(out / "config.py")
    cfg.work_dir = str(out / "work" / identity)
    cfg.resume = True
    with redirect_stdout(io.StringIO()):  # the logger keeps this stream, which leaves it only its file
        runner = TagRunner.from_cfg(cfg)
    runner.register_hook(_ProgressBar())
    runner.train()
    return runner


def fit(
    photos: str | Path,
    *,
    out: str | Path,
    tags: str | Path | None = None,
    captions: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    val: str | Path | None = None,
    size: int | None = None,
    seed: int = 0,
    dry_run: bool = False,
    overwrite: bool = False,
) -> FitResult | None:
    """Train a detector on a folder of photos. The arguments are those of ``mmicl fit``; a dry run returns None."""
    out = Path(out).absolute()
    if size is not None and not 56 <= size <= MAX_SIZE:
        raise UserError(f"--size must be between 56 and {MAX_SIZE} pixels.")
    if bool(captions) != (classes is not None) or (captions and tags):
        raise UserError("--captions and --classes go together, and take the place of --tags.")
    outputs = OUTPUTS + CAPTION_OUTPUTS * bool(captions)
    if not dry_run:
        _claim(out, outputs, overwrite=overwrite)
    inputs = [Path(path).resolve() for path in (tags, captions, val) if path]
    if replaced := [out / name for name in outputs if (out / name).resolve() in inputs]:
        raise UserError(f"The run would replace its own input {replaced[0]}. Choose another --out.")

    folder = PhotoFolder(Path(photos))
    if captions:
        tagged, derived = _tags_from_captions(folder, Path(captions), split_classes(classes or ""))
    else:
        tagged, derived = read_tags(folder, Path(tags) if tags else None), {}
    print(tagged.summary(), flush=True)
    _check_count(len(tagged.labels))
    if not tagged.classes:
        raise UserError("No photo has a tag, so there is nothing to learn.")
    boxed = _read_boxed(Path(val), folder, tagged.classes) if val else None
    sets = [each for each in (tagged, boxed) if each]
    if boxed:
        print(f"Photos to score: {len(boxed.labels)}", flush=True)
    check_images(
        list({str(photo): None for each in sets for photo in each.labels}),
        [problem for each in sets for problem in each.problems],
    )
    if dry_run:
        return None

    try:
        (out / "work").mkdir(parents=True, exist_ok=True)
        with FileLock(out / "work" / "lock", blocking=False):
            for name, text in derived.items():
                write_atomically(out / name, text)
            return _run(folder, tagged, boxed, out, size, seed)
    except Timeout:
        raise UserError(f"Another `mmicl fit` is writing to {out}. Wait for it, or choose another --out.") from None


def _run(
    folder: PhotoFolder, tagged: TaggedPhotos, boxed: TaggedPhotos | None, out: Path, size: int | None, seed: int
) -> FitResult:
    train_file, test_file = out / "train.json", out / ("val.json" if boxed else "train.json")
    write_atomically(train_file, _photo_list(tagged, tagged.classes))
    if boxed:
        write_atomically(test_file, _photo_list(boxed, tagged.classes))

    cfg = adapted_config(tagged, train_file=train_file, test_file=test_file, size=size, seed=seed)
    runner = _train(cfg, out, tagged)
    review = review_photos(runner, [folder.name(photo) for photo in tagged.labels])
    metrics = {}
    if boxed:
        scores = runner.test()
        metrics = dict(mAP=float(scores["pascal_voc/mAP"]), CorLoc=scores["corloc/mean"])
    write_coco(out / "boxes.json", review.photos, tagged.classes)
    write_report(out / "report.html", tagged, review, metrics, Path(runner.work_dir))
    save_model(out / "model.pth", runner.model.state_dict(), runner.cfg, tagged.classes)
    for pattern in ("last_checkpoint", "epoch_*.pth", ".*.partial"):
        for file in (out / "work").glob(f"*/{pattern}"):
            file.unlink()
    return FitResult(out / "model.pth", Path(runner.logger.log_file), metrics)
