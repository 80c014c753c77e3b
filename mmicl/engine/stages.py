"""Run the stages that come before the heads, and check that the data suits the config."""

from collections.abc import Iterator, Sequence

from mmdet.evaluation import CocoMetric, VOCMetric
from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop, Runner
from torch.utils.data import Dataset

from mmicl.errors import UserError
from mmicl.evaluation import CorLocMetric
from mmicl.features import Preparation, PreparedTransform, ViT
from mmicl.features.owner import BackboneOwner
from mmicl.registry import HOOKS, TASK_UTILS
from mmicl.seeds import LoadSeeds, PasteInstances

from .hooks import bare_model


def leaves(dataset: Dataset) -> Iterator[BaseDataset]:
    """The data sets inside any ``RepeatDataset`` or ``ConcatDataset``."""
    inner = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    if inner[0] is None:
        yield dataset
    else:
        for each in inner:
            yield from leaves(each)


def seeds_step(dataset: BaseDataset) -> LoadSeeds:
    return next(step for step in dataset.pipeline.transforms if isinstance(step, LoadSeeds))


def _check_backbone(model: BackboneOwner, steps: Sequence[object]) -> None:
    """The built-in seeds and proposals read a ViT's tokens, keys and attention by name."""
    sources = [TASK_UTILS.get(cfg["type"]) for step in steps if isinstance(step, LoadSeeds) for cfg in step.sources]
    parts = [*sources, type(model.grouping), *(type(step) for step in steps if isinstance(step, PasteInstances))]
    ours = [part.__name__ for part in parts if part and part.__module__.startswith("mmicl.")]
    if ours and not isinstance(model.backbone, ViT):
        raise UserError(
            f"mmicl.{ours[0]} needs mmicl.ViT as the backbone, not {type(model.backbone).__name__}. For other "
            "backbones, start from configs/icl/icl_convnext-p_voc07.py."
        )


def prepare_dataset(model: BackboneOwner, dataset: BaseDataset) -> Preparation:
    """Give each step of the pipeline that works on the whole set its turn: features, then proposals or seeds."""
    preparation = Preparation(model, [dataset.get_data_info(index) for index in range(len(dataset))])
    classes = dataset.metainfo.get("classes")
    if classes and len(classes) != getattr(model, "num_classes", len(classes)):
        raise UserError(
            f"The data has {len(classes)} classes ({', '.join(classes[:4])}{', ...' * (len(classes) > 4)}), but "
            f"`model.num_classes` is {model.num_classes}. Make them agree."
        )
    _check_backbone(model, dataset.pipeline.transforms)
    for step in dataset.pipeline.transforms:
        if isinstance(step, PreparedTransform):
            step.prepare(preparation)
    return preparation


def _check_boxes(loop: BaseLoop) -> None:
    needed = any(
        isinstance(each, VOCMetric | CocoMetric | CorLocMetric) and not getattr(each, "format_only", False)
        for each in loop.evaluator.metrics
    )
    infos = (leaf.get_data_info(i) for leaf in leaves(loop.dataloader.dataset) for i in range(len(leaf)))
    if needed and not any(info.get("instances") for info in infos):
        raise UserError(
            "The photos to score have no boxes, so there is nothing to measure. Give `mmicl fit` --val, or point the "
            "config at a set with boxes and `test_mode=True`."
        )


@HOOKS.register_module(name=["StageHook", "FeatureCacheHook"])  # format 1 has the second name
class StageHook(Hook):
    """Calls :func:`prepare_dataset` before a data set's first use."""

    priority = "BELOW_NORMAL"

    def __init__(self) -> None:
        self._prepared: list[Dataset] = []

    def before_train(self, runner: Runner) -> None:
        steps = [step for leaf in leaves(runner.train_dataloader.dataset) for step in leaf.pipeline.transforms]
        bare_model(runner).check_training_config(seeded=any(isinstance(step, LoadSeeds) for step in steps))
        self._prepare(runner, runner.train_loop)

    def before_val(self, runner: Runner) -> None:
        _check_boxes(runner.val_loop)
        self._prepare(runner, runner.val_loop)

    def before_test(self, runner: Runner) -> None:
        _check_boxes(runner.test_loop)
        self._prepare(runner, runner.test_loop)

    def _prepare(self, runner: Runner, loop: BaseLoop) -> None:
        for leaf in leaves(loop.dataloader.dataset):
            if leaf not in self._prepared:
                self._prepared.append(leaf)
                prepare_dataset(bare_model(runner), leaf)
