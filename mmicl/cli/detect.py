"""``mmicl detect``."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mmicl import __version__
from mmicl.apis import Detector
from mmicl.compute import parallel_map
from mmicl.errors import UserError
from mmicl.files import file_digest, remove_abandoned
from mmicl.io.clips import Frame, read_frames, writing_clip
from mmicl.io.images import SIGNATURE
from mmicl.io.journal import Journal
from mmicl.io.photos import is_clip_name
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.models.postprocess import confident
from mmicl.report.drawing import with_boxes

from .batch import Batch
from .detect_outputs import DRAWING_SIDE, Outputs, Targets


def _limit_to_tags(batch: Batch, source: Path, detector: Detector) -> dict[Path, list[str]]:
    """Each photo's tags. Photos that the file does not list leave the batch, and so do clips."""
    tagged = read_tags(PhotoFolder(batch.root), source)
    tags = {
        photo: [tagged.classes[i] for i in labels] for photo, labels in tagged.labels.items() if photo in batch.names
    }
    detector.labels_of(sorted({tag for each in tags.values() for tag in each}))
    batch.keep([each for each in batch.names if not is_clip_name(each.name)], "clips, for which no tags are read")
    batch.keep(tags, f"photos that {source} does not list")
    batch.problems += tagged.problems
    return tags


@dataclass
class _Job:
    """Detects whatever the journal does not hold yet."""

    batch: Batch
    detector: Detector
    tags: dict[Path, list[str]]
    every: float
    outputs: Outputs
    journal: Journal

    def _look(self, path: Path, frame: Frame | None = None) -> PhotoBoxes:
        name, time = self.batch.names[path], frame and frame.time
        if not (photo := self.journal.frame(name, path, time)):
            sample = self.detector(frame.pixels if frame else path, tags=self.tags.get(path))
            found, best = sample.pred_instances, np.zeros(len(self.detector.classes))
            np.maximum.at(best, found.labels.numpy(), found.scores.numpy())
            found = confident(found, self.outputs.thresholds, one_of_each=path in self.tags)
            photo = replace(PhotoBoxes.of(path, name, sample.ori_shape, found), time=time, best=best)
            self.journal.add(photo)
        self.outputs.write(photo, frame and frame.pixels)
        return photo

    def _look_through(self, clip: Path) -> None:
        drawing = self.outputs.drawing(self.batch.names[clip])

        def work(frame: Frame) -> Frame:
            photo, classes = self._look(clip, frame), self.detector.classes
            return Frame(frame.time, with_boxes(frame.pixels, photo, classes, DRAWING_SIDE)) if drawing else frame

        with writing_clip(drawing, every=self.every, comment=SIGNATURE) if drawing else nullcontext() as add:
            frames = parallel_map(work, read_frames(clip, self.every))
            for frame in tqdm(frames, clip.name, unit="frame", leave=False, disable=None, delay=5):
                if add:
                    add(frame)

    def _work(self, path: Path) -> Path:
        name = self.batch.names[path]
        if not self.journal.is_done(name, path) or not all(map(Path.exists, self.outputs.files_of(name))):
            self.journal.begin(name, path)
            self.outputs.remove_old_crops(name)
            (self._look_through if is_clip_name(name) else self._look)(path)
            self.journal.finish(name)
        return path

    def run(self) -> Iterator[Path]:
        """The files, as each is finished. Photos share the threads, and so do the frames of one clip."""
        photos, clips = ([each for each in self.batch.names if is_clip_name(each.name) == b] for b in (False, True))
        yield from self.batch.run(self._work, "Detecting", photos)
        yield from self.batch.run(self._work, "Detecting", clips, clips=True)

    def frames(self, paths: Sequence[Path]) -> Iterator[PhotoBoxes]:
        return chain.from_iterable(self.journal.frames(self.batch.names[path], path) for path in paths)

    def claim(self, *inputs: Path | None, overwrite: bool) -> None:
        """The files that an unfinished run of the same command wrote are this run's own."""
        settings = [__version__, file_digest(self.detector.path), self.outputs.thresholds, self.every, self.batch.root]
        targets = [self.outputs.targets.out_format, *(path.resolve() for path in self.outputs.targets.paths)]
        digest = sha256(json.dumps([settings, targets, list(self.tags.items())], default=str).encode()).hexdigest()
        if self.journal.is_of_another_run(digest) and not overwrite:
            raise UserError(
                f"{self.journal.path} is of an unfinished run with another model or other options. Run that command "
                "again to finish it, or add --overwrite to start anew."
            )
        self.journal.adopt(digest)
        summaries, names = [path for path, _ in self.outputs.summaries()], self.batch.names.values()
        files = chain(summaries, *map(self.outputs.files_of, names))
        own = {file for name in filter(self.journal.knows, names) for file in self.outputs.files_of(name)}
        self.batch.claim(files, self.detector.path, *inputs, overwrite=overwrite, own=own)


def detect_files(
    model: str,
    inputs: Sequence[Path],
    targets: Targets,
    *,
    score_thr: float | None,
    tags: Path | None,
    every: float,
    overwrite: bool,
) -> None:
    """See ``mmicl detect --help``."""
    batch = Batch(inputs, clips=True)
    targets.narrow(batch)
    detector = Detector(model)
    own_tags = _limit_to_tags(batch, tags, detector) if tags else {}
    thresholds = detector.thresholds if score_thr is None else [score_thr] * len(detector.classes)
    outputs = Outputs(targets, batch, detector.classes, thresholds)
    if targets.journal:
        batch.claim([targets.journal], overwrite=True)
        remove_abandoned(targets.journal.parent)
    job, finished = _Job(batch, detector, own_tags, every, outputs, Journal(targets.journal)), False
    try:
        job.claim(tags, *(tags.rglob("*") if tags and tags.is_dir() else ()), overwrite=overwrite)
        if earlier := sum(job.journal.is_done(name, path) for path, name in batch.names.items()):
            print(f"Carrying on: {earlier} of {len(batch.names)} are done", file=sys.stderr)
        done, counts = set(), Counter(Photos=0)
        for path in job.run():
            done.add(path)
            counts["Clips" if is_clip_name(path.name) else "Photos"] += 1
            for photo in job.frames([path]):
                counts["Boxes"] += len(photo.boxes)
                if not targets.out and not targets.counts:
                    _print(photo, detector.classes)
        if done:
            outputs.write_summaries(lambda: job.frames([path for path in batch.names if path in done]))
        finished = True
    finally:
        job.journal.close(finished=finished)
    totals = " ".join(f"{what}: {counts[what]}." for what in ("Photos", "Clips", "Boxes") if what in counts)
    scores = " to ".join(dict.fromkeys(f"{each:.3g}" for each in (min(thresholds), max(thresholds))))
    written = f" Written to {' and '.join(map(str, targets.paths))}" if done and targets.paths else ""
    print(f"{totals} Thresholds: {scores}.{written}", file=sys.stderr)
    if targets.annotations and counts["Clips"]:
        print(f"{targets.out} has no clips, which {targets.annotations} cannot describe", file=sys.stderr)
    batch.raise_problems()


def _print(photo: PhotoBoxes, classes: Sequence[str]) -> None:
    name = photo.name if photo.time is None else f"{photo.name}#t={photo.time:.3f}"
    for box, score, label in photo.rows():
        print(name, classes[label], f"{score:.2f}", *map(round, box), sep="\t", flush=True)
