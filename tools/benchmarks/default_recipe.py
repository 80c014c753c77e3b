"""The commands that use DINOv2, beside timm's own pass of it, and the proposals beside selective search."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import timm
import torch
from mmengine.registry import init_default_scope

from mmicl.apis import Detector
from mmicl.compute import fast_dtype, parallel_map, select_device
from mmicl.datasets import ResizeView
from mmicl.engine.stages import prepare_dataset
from mmicl.io.images import read_photo
from mmicl.process import tune_process
from mmicl.registry import DATASETS

from .inputs import Inputs, config
from .measure import Bench, Timing, mmicl_command, run

MODEL = "mmicl_dinov2-s_voc07"
BIN = Path(sys.executable).parent


def _views(folder: Path) -> list[torch.Tensor]:
    proposer = config(MODEL).proposer
    resize = ResizeView(scales=[proposer.scale], divisor=proposer.divisor)
    return [resize.view(read_photo(path), proposer.scale) for path in sorted(folder.iterdir())]


def _timm(folder: Path) -> Callable:
    """The backbone alone, on images that are already decoded and resized."""
    device = select_device()
    vit = timm.create_model(config(MODEL).proposer.backbone.arch, dynamic_img_size=True).to(device).eval()
    images = [view[None].to(device) / 255 for view in _views(folder)]
    return torch.no_grad()(lambda: [vit.forward_features(image).mean() for image in images])


def _backbone_pass(bench: Bench, inputs: Inputs) -> Timing:
    return bench.time(_timm, inputs.photos["500 px"]).per(inputs.photo_count)  # both sizes give the same views


def _command(*command: object) -> Callable:
    return lambda: run(*command)


def start(bench: Bench, inputs: Inputs) -> None:
    bench.row("`mmicl --help`", "", bench.time(_command, BIN / "mmicl", "--help"), memory=False)
    for size, folder in inputs.photos.items():
        timing = bench.time(_command, BIN / "mmicl", "detect", MODEL, min(folder.iterdir()))
        bench.row("The first box, from a new process", size, timing, memory=False)


def _detect_singly(folder: Path) -> Callable:
    detector = Detector(MODEL)
    return lambda: [detector(path) for path in folder.iterdir()]


def _detect_list(folder: Path) -> Callable:
    return partial(Detector(MODEL), list(folder.iterdir()))


def detect(bench: Bench, inputs: Inputs) -> None:
    baseline = _backbone_pass(bench, inputs)
    for size, folder in inputs.photos.items():
        timing = bench.time(mmicl_command, "detect", MODEL, folder, "--out", inputs.folder / "boxes.json")
        bench.row("`mmicl detect`, a photo", size, timing.per(inputs.photo_count), baseline)
    for work, setup in (("`Detector`, one photo a call", _detect_singly), ("`Detector`, a list", _detect_list)):
        for size, folder in inputs.photos.items():
            bench.row(work, size, bench.time(setup, folder).per(inputs.photo_count), baseline)


def _fill(folder: Path) -> Callable:
    init_default_scope("mmicl")
    cfg, model, listing = config(MODEL), Detector(MODEL).model, folder.with_suffix(".json")
    photos = [dict(img_id=path.name, img_path=str(path), tags=[]) for path in folder.iterdir()]
    listing.write_text(json.dumps(dict(metainfo={}, data_list=photos)))
    dataset = dict(type="TaggedImageDataset", ann_file=str(listing), pipeline=cfg.train_dataloader.dataset.pipeline[:1])
    cache = folder.with_suffix(".cache")
    os.environ["MMICL_CACHE"] = str(cache)
    tune_process()

    def work() -> None:
        shutil.rmtree(cache, ignore_errors=True)
        for path in folder.iterdir():
            path.touch()  # or its check would be remembered
        prepare_dataset(model, DATASETS.build(dataset))

    return work


def _square_product(side: int) -> Callable:
    device = select_device()
    matrix = torch.randn(side, side, device=device, dtype=fast_dtype(device))
    return lambda: matrix @ matrix


def _flops(view: torch.Tensor) -> float:
    """Of DINOv2-S's matrix products: 12 blocks of width 384, on the patches and 5 more tokens."""
    tokens = view[0].numel() // 14**2 + 5
    return 2 * 12 * (12 * tokens * 384**2 + 2 * tokens**2 * 384)


def cache(bench: Bench, inputs: Inputs) -> None:
    peak = 2 * 4096**3 / bench.time(_square_product, 4096).seconds
    flops = sum(map(_flops, _views(inputs.photos["500 px"])))
    for size, folder in inputs.photos.items():
        timing = bench.time(_fill, folder)
        given = f"{size}; {flops / timing.seconds / peak:.0%} of a peak of {peak / 1e9:.0f} GFLOPS"
        bench.row("Filling the cache, a photo", given, timing.per(inputs.photo_count), _backbone_pass(bench, inputs))


def _grouping(folder: Path) -> Callable:
    model = Detector("icl_dinov2-s_voc07").model
    images = map(model.data_preprocessor.normalise, _views(folder))
    features = [(model.backbone.named_maps(image, aids=True), image.shape[2:]) for image in images]
    return lambda: list(parallel_map(lambda each: model.grouping(*each), features))


def _selective_search(folder: Path, peer: Path) -> Callable:
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", peer, "opencv-contrib-python-headless")
    command: list[str | Path] = [
        sys.executable,
        Path(__file__).with_name("selective_search.py"),
        folder,
        str(torch.get_num_threads()),
    ]
    return lambda: float(subprocess.check_output(command, env=os.environ | dict(PYTHONPATH=str(peer))))


def grouping(bench: Bench, inputs: Inputs) -> None:
    folder = inputs.photos["500 px"]  # larger photos would slow only the baseline
    ours, baseline = bench.time(_grouping, folder), bench.time(_selective_search, folder, inputs.folder / "peer")
    bench.row(
        "Proposals, a photo", "500 px", ours.per(inputs.photo_count), baseline.per(inputs.photo_count), memory=False
    )
