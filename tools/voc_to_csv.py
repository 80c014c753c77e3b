"""Print a VOC07 split's tags, or a random part of them, as a CSV for `mmicl fit`."""

import argparse
import random
from pathlib import Path

from mmicl.io.tags import PhotoFolder, read_tags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=("train", "val", "trainval"))
    parser.add_argument("--voc", type=Path, default=Path("data/VOCdevkit/VOC2007"))
    parser.add_argument("--only", help="keep this class alone")
    parser.add_argument("--tagged", type=int, help="how many photos with a tag (default: all)")
    parser.add_argument("--untagged", type=int, help="how many photos with none (default: all)")
    args = parser.parse_args()

    voc = read_tags(PhotoFolder(args.voc / "JPEGImages"), args.voc / "ImageSets" / "Main" / f"{args.split}.txt")
    rows = [
        (photo.name, ";".join(voc.classes[label] for label in labels if args.only in (None, voc.classes[label])))
        for photo, labels in voc.labels.items()
    ]
    random.Random(0).shuffle(rows)
    kept = [row for row in rows if row[1]][: args.tagged] + [row for row in rows if not row[1]][: args.untagged]
    print("image,tags", *map(",".join, sorted(kept)), sep="\n")


if __name__ == "__main__":
    main()
