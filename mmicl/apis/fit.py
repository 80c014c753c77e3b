"""``mmicl fit``: from a folder of tagged photos to a detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmicl.engine.model_file import save_model
from mmicl.engine.recipe import MAX_SIZE, MIN_SIZE, USUAL_SIZE, adapted_config, backbone_settings, photo_list
from mmicl.engine.run_folder import RunFolder
from mmicl.engine.scale import choose_size
from mmicl.errors import UserError, bullet_list
from mmicl.io.images import refuse_images, unreadable
from mmicl.io.results import write_coco
from mmicl.io.tags import PhotoFolder, TaggedPhotos, read_boxed, read_tags, with_drawn
from mmicl.io.tags.captions import read_captions
from mmicl.io.text import fold
from mmicl.process import running_as_guest, sharing_cores
from mmicl.report.held_out import score_held_out
from mmicl.report.page import write_report, write_report_json
from mmicl.report.survey import survey_photos
from mmicl.report.verdict import Verdict, judge
from mmicl.retrieval.caption_tags import derive_tags, split_classes, tags_csv

OUTPUTS = ("config.py", "train.json", "val.json", "model.pth", "boxes.json", "report.html", "report.json")
CAPTION_OUTPUTS = ("tags.csv", "words.txt")
MAX_PHOTOS = 200_000
# So many photos may be unreadable, and are left out. More suggest a copy that went wrong.
UNREADABLE_SHARE, MAX_UNREADABLE = 0.05, 100


@dataclass(frozen=True)
class FitResult:
    """``metrics`` has ``mAP`` and ``CorLoc`` from 0 to 1 if there were boxed photos to score."""

    model: Path
    log: Path
    metrics: dict[str, float]
    verdicts: dict[str, Verdict]


def _left_out(photos: Sequence[Path], problems: Sequence[str]) -> set[Path]:
    """The few photos that cannot be read. Many of them, or any other problem, are an error that names them all."""
    if len(photos) > MAX_PHOTOS:
        raise UserError(f"The limit is {MAX_PHOTOS} photos. Train on fewer.")
    damaged = unreadable(photos)
    if problems or len(damaged) > min(UNREADABLE_SHARE * len(photos), MAX_UNREADABLE):
        refuse_images([*problems, *damaged.values()])
    if damaged:
        print(f"Left out, unreadable: {len(damaged)}{bullet_list(list(damaged.values()))}", flush=True)
    return set(damaged)


def _tags_from_captions(folder: PhotoFolder, source: Path, classes: list[str]) -> tuple[TaggedPhotos, dict[str, str]]:
    """The tags, and the text of the ``CAPTION_OUTPUTS``."""
    captioned = read_captions(folder, source)
    for photo in _left_out(list(captioned.captions), captioned.problems):
        del captioned.captions[photo]
    if not captioned.captions:
        raise UserError(f"{source} has no captions.")
    tagged, words = derive_tags(captioned, classes)
    return tagged, dict(zip(CAPTION_OUTPUTS, (tags_csv(tagged, folder), words)))


def _training_photos(
    folder: PhotoFolder, tags: Path | None, boxes: Sequence[Path], captions: Path | None, classes: list[str]
) -> tuple[TaggedPhotos, dict[str, str]]:
    """The tags and drawn boxes, and the text of any ``CAPTION_OUTPUTS``."""
    texts: dict[str, str] = {}
    if captions:
        tagged, texts = _tags_from_captions(folder, captions, classes)
    elif boxes and not tags:
        tagged = _folders_beside_boxes(folder, boxes)
    else:
        tagged = read_tags(folder, tags)
        if tagged.has_boxes and not boxes:
            print(f"The boxes in {tags} are ignored: --tags reads only their classes. To learn from them, use --boxes.")
    for source in boxes:
        tagged = with_drawn(tagged, folder, source)
    return tagged.without(_left_out(list(tagged.labels), tagged.problems)), texts


def _folders_beside_boxes(folder: PhotoFolder, boxes: Sequence[Path]) -> TaggedPhotos:
    """With boxes and no tags file, sub-folders are tags only if one is named like a class of the boxes. Others may as
    well be days or cameras. Corrections alone come from a run that had those tags."""
    drawn = [read_tags(folder, source, with_boxes=True) for source in boxes]
    names = {fold(folder.name(photo).partition("/")[0]) for photo in folder.photos if photo.parent != folder.root}
    if names & {fold(name) for each in drawn for name in each.classes} or (names and drawn[0].reviewed):
        return read_tags(folder, None)
    return TaggedPhotos([], {}, {}, [], {"not in the boxes' file": list(map(folder.name, folder.photos))})


def _photos_to_score(source: Path, folder: PhotoFolder, tagged: TaggedPhotos) -> TaggedPhotos:
    boxed = read_boxed(source, folder)
    for photo in _left_out(list(boxed.labels), boxed.problems):
        del boxed.labels[photo]
    if not set(map(fold, boxed.classes)) & set(map(fold, tagged.classes)):
        raise UserError(f"{source} has no box of any of the classes {', '.join(tagged.classes)}.")
    shared = len({photo.resolve() for photo in boxed.labels} & {photo.resolve() for photo in tagged.labels})
    print(f"Photos to score: {len(boxed.labels)}" + f", of which {shared} are trained on" * bool(shared), flush=True)
    return boxed


def fit(
    photos: str | Path,
    *,
    out: str | Path,
    tags: str | Path | None = None,
    boxes: str | Path | Sequence[str | Path] | None = None,
    captions: str | Path | None = None,
    classes: str | Sequence[str] | None = None,
    val: str | Path | None = None,
    size: int | None = None,
    backbone: str | None = None,
    seed: int = 0,
    dry_run: bool = False,
    overwrite: bool = False,
) -> FitResult | None:
    """Train a detector on a folder of photos. The arguments are those of ``mmicl fit``; a dry run returns None."""
    if size is not None and not 0 < size <= MAX_SIZE:
        raise UserError(f"--size must be between {MIN_SIZE} and {MAX_SIZE} pixels.")
    if bool(captions) != (classes is not None) or (captions and tags):
        raise UserError("--captions and --classes go together, and take the place of --tags.")
    box_files = [Path(each) for each in ([boxes] if isinstance(boxes, str | Path) else boxes or ())]
    named = {
        name: Path(path) for name, path in dict(photos=photos, tags=tags, captions=captions, val=val).items() if path
    }
    inputs, names = [*named.values(), *box_files], split_classes(classes) if classes is not None else []
    run = RunFolder(Path(out), OUTPUTS + CAPTION_OUTPUTS * bool(captions), inputs, [classes, size, backbone, seed])
    if not dry_run:
        run.claim(overwrite=overwrite)
    if size is not None and size < MIN_SIZE:
        print(f"Photos are seen at {MIN_SIZE} pixels, not {size}: with fewer, objects are too few patches to be found.")
        size = MIN_SIZE

    with running_as_guest(), sharing_cores():
        vit, folder = backbone_settings(backbone) if backbone else None, PhotoFolder(Path(photos))
        tagged, texts = _training_photos(folder, named.get("tags"), box_files, named.get("captions"), names)
        print(tagged.summary(), flush=True)
        if not tagged.classes:
            raise UserError("No photo has a tag, so there is nothing to learn.")
        texts["train.json"] = photo_list(tagged, tagged.classes)
        if val:
            texts["val.json"] = photo_list(_photos_to_score(Path(val), folder, tagged), tagged.classes)
        if dry_run:
            return None
        with run.locked():
            asked, size = size, size or choose_size(tagged, vit)
            if not asked and size != USUAL_SIZE:
                print(f"Photos are seen at {size} pixels. --size sets another length.", flush=True)
            runner = run.train(adapted_config(tagged, size=size, backbone=vit, seed=seed), texts, list(tagged.labels))
            model = run.staged("model.pth"), runner.model.state_dict(), runner.cfg, tagged.classes
            save_model(*model)
            run.publish([*texts, "config.py", "model.pth"])  # whatever happens from here on, the model is safe

            survey = survey_photos(runner, [folder.name(photo) for photo in tagged.labels])
            verdicts = judge(tagged, survey)
            metrics, scores = score_held_out(runner, tagged.classes, survey.thresholds) if val else ({}, None)
            command = dict.fromkeys(("tags", "captions", "val")) | {key: str(named[key].absolute()) for key in named}
            options = dict(boxes=[str(path.absolute()) for path in box_files], classes=",".join(names) or None)
            options |= dict(backbone=backbone, size=size, seed=seed)  # type: ignore[dict-item]
            thresholds = dict(zip(tagged.classes, survey.thresholds))
            save_model(*model, survey.thresholds)
            write_coco(run.staged("boxes.json"), survey.photos, tagged.classes, thresholds=thresholds)
            write_report(run.staged("report.html"), tagged, survey, verdicts, metrics, Path(runner.work_dir))
            write_report_json(
                run.staged("report.json"), tagged, survey, verdicts, val=scores, command=command | options
            )
            run.finish(["model.pth", "boxes.json", "report.html", "report.json"])
    return FitResult(run.out / "model.pth", Path(runner.logger.log_file), metrics, dict(zip(tagged.classes, verdicts)))
