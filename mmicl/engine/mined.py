"""Watch the boxes that teach the refinement heads."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from mmdet.evaluation.functional.mean_ap import tpfp_default
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmicl.errors import UserError
from mmicl.features import View
from mmicl.io.images import read_photo
from mmicl.models.structures import MinedBoxes
from mmicl.registry import DATASETS, HOOKS

from .hooks import bare_model


def _true_boxes(dataset: Mapping) -> Iterator[tuple[str, list[dict]]]:
    """Each photo's path and ``instances``, from a second reading of a data set's config. Training never sees it."""
    if inner := dataset.get("datasets") or ("dataset" in dataset and [dataset["dataset"]]):
        for each in inner:
            yield from _true_boxes(each)
    else:
        boxed = DATASETS.build({**dataset, "test_mode": True, "pipeline": [], "indices": None})
        for info in map(boxed.get_data_info, range(len(boxed))):
            yield info["img_path"], info.get("instances", [])


def _instances(instances: list[dict]) -> InstanceData:
    return InstanceData(
        bboxes=torch.tensor([each["bbox"] for each in instances], dtype=torch.float32).view(-1, 4),
        labels=torch.tensor([each["bbox_label"] for each in instances], dtype=torch.long),
        ignored=torch.tensor([each.get("ignore_flag", 0) for each in instances], dtype=torch.bool),
    )


def count_matches(mined: MinedBoxes, truth: InstanceData) -> Counter:
    """The right and wrong boxes, and the objects. As for mAP, an object is found once, at IoU 0.5, and a box on a
    difficult object or a crowd is neither right nor wrong."""
    counts = Counter(objects=int((~truth.ignored).sum()))
    scored = torch.cat([mined.boxes, mined.scores[:, None]], 1)
    for label in mined.labels.unique():
        own = truth[truth.labels == label]
        boxes = scored[mined.labels == label], own.bboxes[~own.ignored], own.bboxes[own.ignored]
        right, wrong = tpfp_default(*(each.numpy() for each in boxes))
        counts.update(right=int(right.sum()), wrong=int(wrong.sum()))
    return counts


@HOOKS.register_module()
class MinedBoxesHook(Hook):
    """Logs the precision and recall of each head's mined boxes or seeds, on the photos that have true boxes, and draws
    the last head's. It watches the first rank's photos, and changes no weight.

    Args:
        interval: Steps from one line of the log to the next. An epoch's end has one too.
        draw_interval: Steps from one picture to the next. 0 draws none.
    """

    def __init__(self, *, interval: int = 500, draw_interval: int = 100) -> None:
        self.interval, self.draw_interval = interval, draw_interval
        self.counts: dict[int, Counter] = defaultdict(Counter)
        self.seen: list[list[MinedBoxes]] = []

    def before_train(self, runner: Runner) -> None:
        refinement = getattr(getattr(bare_model(runner), "roi_head", None), "refinement", None)
        if not refinement:
            raise UserError("mmicl.MinedBoxesHook has nothing to watch: the model has no refinement heads. Remove it.")
        if runner.rank == 0:
            self.truth = dict(_true_boxes(runner.cfg.train_dataloader.dataset))
            refinement.taught = self.seen

    def _photos(self, samples: list[DetDataSample]) -> Iterator[tuple[str, list[MinedBoxes]]]:
        """Each photo of the step, and each head's boxes in its pixels."""
        for number, sample in enumerate(samples):
            heads = self.seen[0 if "seeds" in sample else number]
            if "seeds" in sample:  # the first head saw the whole batch's side by side, and pasted copies
                heads = [MinedBoxes(*(field[sample.seeds.source >= 0] for field in sample.seeds[:3])), *heads[1:]]
            heads = [MinedBoxes(*(field.cpu() for field in each)) for each in heads]
            yield sample.img_path, [each._replace(boxes=View.of(sample).to_photo(each.boxes)) for each in heads]

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if runner.rank:
            return
        for number, (path, heads) in enumerate(self._photos(data_batch["data_samples"])):
            truth = _instances(self.truth.get(path, []))
            for head, mined in enumerate(heads if len(truth) else [], 1):
                self.counts[head].update(count_matches(mined, truth))
            if not number and self.every_n_train_iters(runner, self.draw_interval):
                self._draw(runner, path, heads[-1], truth)
        self.seen.clear()
        if self.every_n_train_iters(runner, self.interval) or self.end_of_epoch(runner.train_dataloader, batch_idx):
            self._log(runner)

    def _draw(self, runner: Runner, path: str, mined: MinedBoxes, truth: InstanceData) -> None:
        sample = DetDataSample()
        sample.pred_instances = InstanceData(bboxes=mined.boxes, labels=mined.labels, scores=mined.scores)
        if len(truth):
            sample.gt_instances = truth
        pixels = np.ascontiguousarray(read_photo(path).pixels[..., ::-1])
        runner.visualizer.add_datasample("mined", pixels, sample, pred_score_thr=-1, step=runner.iter + 1)

    def _log(self, runner: Runner) -> None:
        scalars = {}
        for head, counts in self.counts.items():
            scalars[f"mined/precision{head}"] = counts["right"] / max(counts["right"] + counts["wrong"], 1)
            scalars[f"mined/recall{head}"] = counts["right"] / max(counts["objects"], 1)
        self.counts.clear()
        if scalars:
            runner.logger.info("  ".join(f"{name}: {value:.3f}" for name, value in scalars.items()))
            runner.visualizer.add_scalars(scalars, step=runner.iter + 1)
