"""Write a synthetic set for tools/benchmark_fields.py: large, plain photos, each with 15 drawings of 20 pixels."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmicl.datasets.synthetic import OBJECTS

CLASSES, COUNT, SIDE = ("face", "house"), 15, 20


def scene(rng: np.random.Generator, width: int, height: int, labels: list[int]) -> tuple[Image.Image, list[dict]]:
    ground = rng.integers(70, 150, (height // 400 + 2, width // 400 + 2, 3), np.uint8)
    photo, objects = Image.fromarray(ground).resize((width, height), Image.Resampling.BICUBIC), []
    for label in np.repeat(labels, COUNT).tolist():
        canvas = Image.new("RGBA", (100, 100))
        OBJECTS[CLASSES[label]](ImageDraw.Draw(canvas), tuple(rng.integers(120, 255, 3).tolist()))
        canvas = canvas.resize((SIDE, SIDE), Image.Resampling.LANCZOS)
        x, y = int(rng.integers(width - SIDE)), int(rng.integers(height - SIDE))
        photo.paste(canvas, (x, y), canvas)
        objects.append(dict(category_id=label, bbox=[x, y, SIDE, SIDE]))
    return photo, objects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--size", type=int, nargs=2, default=(6000, 4000), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--photos", type=int, default=4, help="to train on, of one class each; one more has both")
    args = parser.parse_args()

    rng, rows = np.random.default_rng(0), []
    for split, tags in dict(train=[[number % 2] for number in range(args.photos)], test=[[0, 1]]).items():
        (args.out / split).mkdir(parents=True)
        images, boxes = [], list[dict]()
        for number, labels in enumerate(tags):
            photo, objects = scene(rng, args.size[0], args.size[1], labels)
            photo.save(args.out / split / (name := f"{split}{number}.jpg"), quality=92)
            images.append(dict(id=number, file_name=name, width=photo.width, height=photo.height))
            boxes += [dict(each, id=place, image_id=number) for place, each in enumerate(objects, len(boxes))]
            rows += [f"{name},{CLASSES[labels[0]]}\n"] * (split == "train")
        categories = [dict(id=label, name=name) for label, name in enumerate(CLASSES)]
        (args.out / f"{split}.json").write_text(
            json.dumps(dict(images=images, annotations=boxes, categories=categories))
        )
    (args.out / "tags.csv").write_text("".join(rows))


if __name__ == "__main__":
    main()
