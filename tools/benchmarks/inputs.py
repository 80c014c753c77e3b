"""What the rows work on: VOC07's test photos, on which no setting was chosen."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmengine import Config
from PIL import Image, ImageOps

CONFIGS = Path(__file__).parents[2] / "configs"
LARGE_SIDE = 4000


class Inputs(NamedTuple):
    folder: Path  # for scratch files
    voc: Path
    photo_count: int
    against: str  # a commit

    @classmethod
    def write(cls, folder: Path, voc: Path, count: int, against: str) -> "Inputs":
        """Copy the photos, and blow each up to about 12 megapixels, with grain that makes it a camera's 4 MB."""
        inputs, rng = cls(folder, voc, count, against), np.random.default_rng(0)
        split = voc / "VOC2007/ImageSets/Main/test.txt"
        if not split.exists():
            raise SystemExit(f"error: there is no {split}. Run tools/download_voc.py, or give --voc.")
        small, large = inputs.photos.values()
        small.mkdir()
        large.mkdir()
        for name in split.read_text().split()[:count]:
            with Image.open(shutil.copy(voc / "VOC2007" / "JPEGImages" / f"{name}.jpg", small)) as original:
                photo = ImageOps.contain(original, (LARGE_SIDE, LARGE_SIDE))
            grain = rng.integers(0, 16, (photo.height, photo.width, 1), np.uint8)
            Image.fromarray(np.asarray(photo).clip(0, 240) + grain).save(large / f"{name}.jpg", quality=92)
        return inputs

    @property
    def photos(self) -> dict[str, Path]:
        """A folder for each size."""
        return {"500 px": self.folder / "small", "4,000 px": self.folder / "large"}


def config(name: str) -> Config:
    return Config.fromfile(next(CONFIGS.resolve().glob(f"*/{name}.py")))


def random_boxes(count: int, width: int, height: int) -> torch.Tensor:
    """Boxes inside an image, of all sizes but mostly small, as proposals are."""
    image = torch.tensor([width, height])
    sizes = (0.05 + 0.95 * torch.rand(count, 2) ** 2) * image
    corners = torch.rand(count, 2) * (image - sizes)
    return torch.cat([corners, corners + sizes], 1)
