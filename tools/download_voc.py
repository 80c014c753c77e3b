"""Download PASCAL VOC into data/VOCdevkit and check it. With the data already there, this only checks."""

import argparse
import sys
import tarfile
from pathlib import Path

from torchvision.datasets.utils import download_url
from torchvision.datasets.voc import DATASET_YEAR_DICT

from mmicl.errors import UserError, bullet_list
from mmicl.io.images import refuse_images, unreadable

# Year: for each split, torchvision's name of its archive, which gives the address and MD5, and its number of images.
SPLITS = {
    "2007": {"trainval": ("2007", 5011), "test": ("2007-test", 4952)},
    "2012": {"trainval": ("2012", 11540)},
}


def fetch(archive: dict, root: Path, mirror: str | None) -> None:
    """An archive that is already in ``root`` with the right MD5 is not downloaded again."""
    name = archive["url"].rpartition("/")[2]
    url = f"{mirror.rstrip('/')}/{name}" if mirror else archive["url"]
    try:
        download_url(url, root, name, archive["md5"])
        with tarfile.open(root / name) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4; the MD5 is checked
            tar.extractall(root)
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot get {url} into {root}: {error}\nCheck the network and the free space, try --mirror, or put {name} "
            f"into {root} yourself and run this again."
        ) from error


def missing_files(folder: Path, split: str, count: int) -> list[str]:
    listing = folder / "ImageSets" / "Main" / f"{split}.txt"
    ids = listing.read_text().split() if listing.exists() else []
    if len(ids) != count:
        return [f"{listing} with {count} ids"]
    files = [folder / name for i in ids for name in (f"JPEGImages/{i}.jpg", f"Annotations/{i}.xml")]
    return [str(file) for file in files if not file.exists()]


def prepare(year: str, root: Path, mirror: str | None) -> None:
    folder = root / "VOCdevkit" / f"VOC{year}"
    for split, (archive, count) in SPLITS[year].items():
        if missing_files(folder, split, count):
            fetch(DATASET_YEAR_DICT[archive], root, mirror)
        if missing := missing_files(folder, split, count):
            raise UserError(f"VOC{year} {split} lacks these files:{bullet_list(missing, 10)}")
        ids = (folder / "ImageSets" / "Main" / f"{split}.txt").read_text().split()
        refuse_images(list(unreadable(folder / "JPEGImages" / f"{i}.jpg" for i in ids).values()))
        print(f"VOC{year} {split}: {count} images, all readable, in {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--year", choices=SPLITS, default="2007")
    parser.add_argument("--root", type=Path, default=Path("data"), help="the folder that VOCdevkit goes into")
    parser.add_argument("--mirror", help="the address of a folder that has the same archives")
    args = parser.parse_args()
    try:
        prepare(args.year, args.root, args.mirror)
    except UserError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
