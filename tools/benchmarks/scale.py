"""Whether time for each photo and memory stay flat from VOC07's number of photos to ten times as many.

The photos are synthetic and tiny, and are seen at that size, so that whatever grows with their number stands out.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import mmicl.apis  # noqa: F401
from mmicl.datasets.synthetic import write_scenes
from mmicl.engine.model_file import save_model
from mmicl.zoo import find_model

from .inputs import Inputs, config
from .measure import Bench, mmicl_command

SIDE = 56
RETRIEVER = "brivl_dinov2-s_flickr8k"


def _write_photos(folder: Path, count: int) -> None:
    """Copies of 200 scenes, each with its own noise, so that the cache tells them apart."""
    scenes, rng = write_scenes(folder.with_name("scenes"), count=200, seed=0), np.random.default_rng(count)
    tags = [row.partition(",")[2] for row in scenes[0].with_name("tags.csv").read_text().splitlines()[1:]]
    pictures = [np.asarray(Image.open(path).resize((SIDE, SIDE))).clip(0, 240) for path in scenes]
    folder.mkdir()
    for i in range(count):
        Image.fromarray(pictures[i % 200] + rng.integers(0, 16, (SIDE, SIDE, 1), np.uint8)).save(folder / f"{i}.jpg")
    (folder / "tags.csv").write_text("image,tags\n" + "".join(f"{i}.jpg,{tags[i % 200]}\n" for i in range(count)))


def _tiny_command(cache: Path, *command: object) -> Callable:
    """With a cache of its own, and with no least size for ``fit``. This is a process of its own."""
    os.environ["MMICL_CACHE"] = str(cache)
    vars(sys.modules["mmicl.apis.fit"])["MIN_SIZE"] = SIDE
    return mmicl_command(*command)


def _compare(bench: Bench, inputs: Inputs, commands: Callable[[Path], list[tuple]]) -> None:
    """``commands`` gives those to run on a folder of photos. The baseline is each on a tenth of the photos."""
    timings = []
    for count in (250 * inputs.photo_count, 2500 * inputs.photo_count):
        photos = inputs.folder / f"photos-{count}"
        if not photos.exists():
            _write_photos(photos, count)
        timings.append(
            [
                bench.time(_tiny_command, inputs.folder / "tiny", *each, once=True).per(count)
                for each in commands(photos)
            ]
        )
        shutil.rmtree(inputs.folder / "tiny")
    for (name, *_), few, many in zip(commands(photos), *timings):
        bench.row(f"`mmicl {name}`, a photo", f"{count:,} photos against {count // 10:,}", many, few)


def fit_and_detect(bench: Bench, inputs: Inputs) -> None:
    def commands(photos: Path) -> list[tuple]:
        run = photos.with_suffix(".run")
        return [
            ("fit", photos, "--tags", photos / "tags.csv", "--size", SIDE, "--out", run),
            ("detect", run / "model.pth", photos, "--out", run / "found.json"),
        ]

    _compare(bench, inputs, commands)


def search(bench: Bench, inputs: Inputs) -> None:
    cfg, retriever = config(RETRIEVER), inputs.folder / "retriever.pth"
    cfg.test_dataloader.dataset.pipeline[0].scales = [(SIDE, SIDE)]
    save_model(retriever, torch.load(find_model(RETRIEVER), weights_only=True)["state_dict"], cfg, [])
    _compare(bench, inputs, lambda photos: [("search", retriever, photos, "a house")])
