"""Run one of MMDetection's analysis scripts on one of our configs. They expect a training pipeline that loads pixels
and true boxes, and ours load neither, so the script gets a copy of the config that does."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from mmengine import Config, ConfigDict
from mmengine.registry import init_default_scope

from mmicl.datasets import ResizeView
from mmicl.features import LoadFeatures
from mmicl.process import tune_process
from mmicl.registry import DATASETS, TRANSFORMS
from mmicl.scripts import run_mmdet_script

LOAD = [dict(type="mmengine.LoadImageFromFile"), dict(type="mmdet.LoadAnnotations")]  # the very classes it looks for


def _leaves(dataset: ConfigDict) -> list[ConfigDict]:
    inner = dataset.get("datasets") or ([dataset.dataset] if "dataset" in dataset else [])
    return [leaf for each in inner for leaf in _leaves(each)] or [dataset]


def _pixel_steps(pipeline: list[dict]) -> Iterator[dict]:
    for step in pipeline:
        kind = TRANSFORMS.get(step["type"])
        if kind is LoadFeatures:
            yield dict(type="mmicl.ResizeView", scales=step["scales"], divisor=step.get("divisor", 1))
        elif kind is ResizeView or not kind.__module__.startswith("mmicl."):  # our others need features or seeds
            yield step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", choices=("browse_dataset", "analyze_results", "confusion_matrix"))
    parser.add_argument("config", type=Path)
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="the script's other arguments")
    args = parser.parse_args()
    if not args.config.is_file():
        parser.error(f"there is no config {args.config}")

    tune_process()
    cfg = Config.fromfile(args.config)
    init_default_scope(cfg.default_scope)
    for leaf in _leaves(cfg.train_dataloader.dataset):
        steps = [*LOAD, *_pixel_steps(leaf.pipeline), dict(type="mmdet.PackDetInputs")]
        leaf.update(pipeline=steps, test_mode=True)
    if args.script == "confusion_matrix":  # it adds a tuple to the classes
        test = cfg.test_dataloader.dataset
        test.metainfo = dict(classes=tuple(DATASETS.build(test).metainfo["classes"]))
    with TemporaryDirectory() as folder:
        cfg.dump(copy := str(Path(folder, "config.py")))
        sys.argv[1:] = [copy, *args.rest]
        run_mmdet_script(f"analysis_tools/{args.script}.py")


if __name__ == "__main__":
    main()
