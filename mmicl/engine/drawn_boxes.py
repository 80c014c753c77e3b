"""Learn from a few drawn boxes, and let them improve the seeds of all other photos."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from torchvision.ops import nms

from mmicl.compute import parallel_map, progress
from mmicl.datasets import RoundSampler
from mmicl.errors import UserError
from mmicl.evaluation.breakdown import MATCH_IOU
from mmicl.io.images import refuse_images
from mmicl.io.tags import PhotoFolder, read_boxed
from mmicl.io.text import class_numbers, fold
from mmicl.models.structures import MinedBoxes, Predictions
from mmicl.ops.boxes import areas, pairwise_iou, shared_area
from mmicl.registry import HOOKS
from mmicl.seeds import PasteInstances

from .hooks import bare_model
from .stages import leaves, seeds_step

DRAWN_WEIGHT = 1.5  # above 1, so that no weigher lowers it
MIN_BEST, NMS_IOU, MAX_NESTED = 0.3, 0.3, 0.7


def boxes_of_tags(predictions: Predictions, tags: Tensor, least: float) -> MinedBoxes:
    """A photo's objects, given its (T,) tags: those that score the share ``least`` of their class's best.

    A few boxes teach what an object is sooner than which it is, so the scores of all other classes go to the tags.
    """
    boxes, scores = predictions.boxes[:, 0].cpu(), predictions.scores.cpu()
    scores = scores[:, tags] * scores.sum(1, keepdim=True) / scores[:, tags].sum(1, keepdim=True).clamp(min=1e-9)
    shares = (scores / scores.amax(0).clamp(min=MIN_BEST)).scatter_(0, scores.argmax(0, keepdim=True), 1)
    ranks, columns = (shares * scores.sqrt()).max(1)
    rows = ((shares.gather(1, columns[:, None])[:, 0] > least) & (areas(boxes) > 1)).nonzero()[:, 0]
    rows = rows[nms(boxes[rows], ranks[rows], NMS_IOU)]
    boxes, labels, sizes = boxes[rows], tags[columns[rows]], areas(boxes[rows])
    nested = (shared_area(boxes, boxes) > MAX_NESTED * sizes.minimum(sizes[:, None])) & (labels[:, None] == labels)
    kept = ~nested.tril(-1).any(1)
    return MinedBoxes(boxes[kept], labels[kept], torch.ones(int(kept.sum())))


def _joined(first: MinedBoxes, second: MinedBoxes, kept: Tensor) -> MinedBoxes:
    return MinedBoxes(*(torch.cat([own, other[kept]]) for own, other in zip(first, second)))


@HOOKS.register_module()
class DrawnBoxesHook(Hook):
    """Does nothing unless some training photos have ``drawn`` boxes, which then take the place of their seeds.

    Where a class's seeds disagree with its drawn boxes, the model finds new ones before each epoch but the first, with
    the help of the tags. It does so in that epoch's photos alone, so a resumed run finds the same.

    Args:
        trust: The F1 against the drawn boxes from which a class keeps its seeds.
        shares: Of the photos seen, those with drawn boxes: in the first epoch, and after it.
        least: See :func:`boxes_of_tags`.
        boxes: A COCO file, or a folder of VOC or YOLO files, whose photos are fully boxed.
    """

    priority = "LOW"  # after the stages

    def __init__(self, *, trust: float, shares: tuple[float, float], least: float, boxes: str | None = None) -> None:
        self.trust, self.shares, self.least, self.boxes = trust, shares, least, boxes
        self.drawn: dict[str, MinedBoxes] = {}

    def _read(self, classes: Sequence[str]) -> None:
        """Put the file's boxes into the photos' records."""
        source, number = Path(self.boxes or ""), class_numbers(classes)
        boxed = read_boxed(source, PhotoFolder(Path(next(iter(self.infos))).parent))
        refuse_images(boxed.problems)
        if unknown := [name for name in boxed.classes if fold(name) not in number]:
            raise UserError(f"{source} has boxes of {', '.join(unknown)}, which the data set does not know.")
        infos = {Path(path).resolve(): info for path, info in self.infos.items()}
        if not (photos := [photo for photo in boxed.labels if photo.resolve() in infos]):
            raise UserError(f"{source} lists none of the training photos.")
        for photo in photos:
            boxes = [box for box in boxed.boxes[photo] if box.area > 0 and not box.ignored]
            infos[photo.resolve()].update(
                drawn=[dict(bbox=box.corners, bbox_label=number[fold(box.tag)]) for box in boxes],
                partly_drawn=photo in boxed.reviewed and boxed.reviewed[photo].partly_done,
            )

    def _doubted(self) -> set[int]:
        """The classes whose seeds disagree with the drawn boxes."""
        matched, total = Counter[int](), Counter[int]()
        for path, drawn in self.drawn.items():
            seeds, whole = self.step.found(path), not self.infos[path].get("partly_drawn")
            same = (pairwise_iou(drawn.boxes, seeds.boxes) >= MATCH_IOU) & (drawn.labels[:, None] == seeds.labels)
            matched.update(2 * drawn.labels[same.any(1)].tolist())
            total.update([*drawn.labels.tolist(), *(seeds if whole else drawn).labels.tolist()])
        boxed = {label for drawn in self.drawn.values() for label in drawn.labels.tolist()}
        return {label for label in boxed if matched[label] < self.trust * total[label]}

    def before_train(self, runner: Runner) -> None:
        loader, self.dataset = runner.train_dataloader, next(leaves(runner.train_dataloader.dataset))
        self.infos = {(info := self.dataset.get_data_info(i))["img_path"]: info for i in range(len(self.dataset))}
        if self.boxes:
            self._read(self.dataset.metainfo["classes"])
        for path, info in self.infos.items():
            if info.get("drawn") or ("drawn" in info and not info.get("partly_drawn")):
                boxes, labels = ([each[key] for each in info["drawn"]] for key in ("bbox", "bbox_label"))
                weights = torch.full([len(boxes)], DRAWN_WEIGHT)
                self.drawn[path] = MinedBoxes(
                    torch.tensor(boxes).float().view(-1, 4), torch.tensor(labels).long(), weights
                )
        if not self.drawn:
            return
        self.sampler: Any = getattr(loader.batch_sampler, "sampler", None)
        if not isinstance(self.sampler, RoundSampler) or loader.persistent_workers or not bare_model(runner).proposer:
            raise UserError(
                "Drawn boxes need the default recipe, with `train_dataloader.sampler=dict(type='mmicl.RoundSampler', "
                "photos=...)` and no persistent workers."
            )
        self.step = seeds_step(self.dataset)
        self.paths = [loader.dataset.get_data_info(i)["img_path"] for i in range(len(loader.dataset))]
        self.doubted = self._doubted()
        self.pending = {
            path
            for path, info in self.infos.items()
            if self.doubted & set(info["tags"]) and (path not in self.drawn or info.get("partly_drawn"))
        }
        runner.logger.info(f"The seeds of the classes {sorted(self.doubted)} disagree with the drawn boxes")

    def _replace(self, relabelled: dict[str, MinedBoxes]) -> None:
        """Give each photo its drawn boxes and, apart from those, the best that is known of its classes."""
        doubted = torch.tensor(sorted(self.doubted), dtype=torch.long)
        for path in {*self.drawn, *relabelled}:
            boxes = MinedBoxes(*self.step.found(path)[:3])
            if path in relabelled:
                new = relabelled[path]
                new = MinedBoxes(*(field[torch.isin(new.labels, doubted)] for field in new))
                boxes = _joined(new, boxes, ~torch.isin(boxes.labels, doubted))
            if path in self.drawn:
                drawn, partly = self.drawn[path], bool(self.infos[path].get("partly_drawn"))
                smaller = areas(boxes.boxes).minimum(areas(drawn.boxes)[:, None])
                apart = (shared_area(drawn.boxes, boxes.boxes) < smaller / 2).all(0)
                boxes = _joined(
                    drawn, boxes, apart & partly & (~torch.isin(boxes.labels, doubted) | (path in relabelled))
                )
            self.step.replaced[path] = boxes

    def _relabel(self, runner: Runner, paths: Sequence[str]) -> dict[str, MinedBoxes]:
        model, store = bare_model(runner).eval(), self.step.photos.store

        @torch.no_grad()
        def find(path: str) -> MinedBoxes:
            predictions, _ = model.predict_features(store.load(path).to(store.device))
            return boxes_of_tags(predictions, torch.tensor(self.infos[path]["tags"]), self.least)

        found = list(progress(parallel_map(find, paths), "Learning from the boxes", len(paths)))
        model.train()
        return dict(zip(paths, found))

    def before_train_epoch(self, runner: Runner) -> None:
        if not self.drawn:
            return
        boxed, share = np.array([path in self.drawn for path in self.paths]), self.shares[runner.epoch > 0]
        self.sampler.odds = np.where(boxed, max(1, share / (1 - share) * (~boxed).sum() / boxed.sum()), 1)
        coming = {*self.drawn, *(self.paths[index] for index in self.sampler)}
        self._replace(self._relabel(runner, sorted(coming & self.pending)) if runner.epoch else {})
        for step in self.dataset.pipeline.transforms:
            if isinstance(step, PasteInstances):
                step.find_sources(sorted(coming if runner.epoch else coming - (self.pending - set(self.drawn))))
