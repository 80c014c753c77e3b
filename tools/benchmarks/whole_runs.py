"""Whole training commands, from a new process, beside those of an earlier commit and on a busy machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mmicl.cache import cache_root

from .inputs import CONFIGS, Inputs
from .measure import Bench, run

ROOT = CONFIGS.parent
BIN = Path(sys.executable).parent
REFIT_PHOTOS = 600
NO_SCORING = ("val_cfg=None", "val_dataloader=None", "val_evaluator=None")
EPOCHS = 3


def _trees(inputs: Inputs) -> list[Path]:
    """This source tree, and that of the commit to compare with."""
    earlier = inputs.folder / "earlier"
    if not earlier.exists():
        earlier.mkdir()
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", inputs.against])
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
    return [ROOT.resolve(), earlier]


def _in_tree(tree: Path, *command: object) -> Callable:
    os.environ["PYTHONPATH"] = str(tree)  # this is a process of its own
    os.chdir(tree)
    return lambda: run(*command)


def _training(inputs: Inputs, tree: Path, split: str, *options: str) -> tuple:
    """``mim train`` of a tree's default recipe, which was an ICL config before it had a folder of its own."""
    config = next(tree.glob("configs/default/*_voc07.py"), tree / "configs/icl/icl_dinov2-s_voc07.py")
    data = dict(data_root=inputs.voc, ann_file=f"VOC2007/ImageSets/Main/{split}.txt")
    options += tuple(f"train_dataloader.dataset.{key}={value}" for key, value in data.items())
    command = BIN / "mim", "train", "mmdet", config, "--gpus", 0, "--work-dir", inputs.folder / "work"
    return _in_tree, tree, *command, "--cfg-options", *NO_SCORING, *options


def _fit(inputs: Inputs, tree: Path, *options: object) -> tuple:
    voc, tags = inputs.voc / "VOC2007", inputs.folder / "tags.csv"
    if not tags.exists():
        script = [
            sys.executable,
            ROOT / "tools" / "voc_to_csv.py",
            "train",
            "--voc",
            voc,
            "--tagged",
            str(REFIT_PHOTOS),
        ]
        tags.write_bytes(subprocess.check_output(list(map(str, script))))
    command = "fit", voc / "JPEGImages", "--tags", tags, "--out", inputs.folder / f"run-{tree.name}", "--overwrite"
    return _in_tree, tree, sys.executable, "-m", "mmicl", *command, *options


def _cache_features(bench: Bench, inputs: Inputs, tree: Path, split: str) -> None:
    bench.time(*_training(inputs, tree, split, "train_cfg.max_epochs=0", "param_scheduler=None"), once=True)


def training(bench: Bench, inputs: Inputs) -> None:
    """On VOC07 train, with the start of the process, all checks and the seeds."""
    timings, seen = [], EPOCHS * len((inputs.voc / "VOC2007/ImageSets/Main/train.txt").read_text().split())
    for tree in _trees(inputs):
        _cache_features(bench, inputs, tree, "train")
        shutil.rmtree(cache_root() / "seeds", ignore_errors=True)
        timings.append(bench.time(*_training(inputs, tree, "train"), once=True).per(seen))
    bench.row("`mim train` on cached features, a photo seen", f"{seen:,} photos; against {inputs.against}", *timings)


def refit(bench: Bench, inputs: Inputs) -> None:
    ours, earlier = _trees(inputs)
    bench.time(*_fit(inputs, ours, "--seed", 1), once=True)
    _cache_features(bench, inputs, earlier, "train")  # all that it keeps
    timings = [bench.time(*_fit(inputs, tree), once=True) for tree in (ours, earlier)]
    bench.row("`mmicl fit` again, to the report", f"{REFIT_PHOTOS} cached photos; against {inputs.against}", *timings)


def voc07(bench: Bench, inputs: Inputs) -> None:
    timings = []
    for tree in _trees(inputs):
        _, _, *command = _training(inputs, tree, "trainval")
        cache = inputs.folder / f"empty-{tree.name}"
        timings.append(bench.time(_in_tree, tree, "env", f"MMICL_CACHE={cache}", *command, once=True))
        shutil.copytree(cache, cache_root(), copy_function=shutil.move, dirs_exist_ok=True)  # for the later rows
    bench.row("VOC07 from JPEGs to model", f"against {inputs.against}", *timings)


@contextmanager
def _busy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        yield


def busy(bench: Bench, inputs: Inputs) -> None:
    """The baseline is the same command on the quiet machine, so a ratio of 0.5 is a fair share."""
    tree = ROOT.resolve()
    commands = {
        "mmicl fit": _fit(inputs, tree),
        "mmicl detect": (_in_tree, tree, BIN / "mmicl", "detect", "mmicl_dinov2-s_voc07", inputs.photos["500 px"]),
        "mim train": _training(inputs, tree, "train", "train_cfg.max_epochs=1"),
    }
    bench.time(*_fit(inputs, tree, "--seed", 1), once=True)
    _cache_features(bench, inputs, tree, "train")
    for name, command in commands.items():
        quiet = bench.time(*command, once=True)
        with _busy_cores():
            bench.row(f"`{name}`", "another program on every core", bench.time_again(*command), quiet, memory=False)
