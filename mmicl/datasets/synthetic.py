"""Synthetic pictures for the demo and the tests: a few drawn objects among clutter."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIZE = 280
Colour = tuple[int, ...]


# Each draws on a 100 x 100 canvas, out to its edges.
def _face(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.ellipse((0, 0, 99, 99), colour, "black", 3)
    pen.ellipse((26, 28, 40, 46), "black")
    pen.ellipse((60, 28, 74, 46), "black")
    pen.arc((22, 35, 78, 82), 20, 160, "black", 5)


def _house(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    pen.rectangle((10, 42, 89, 99), colour, "black", 3)
    pen.polygon([(0, 44), (50, 0), (99, 44)], "darkred", "black", 3)
    pen.rectangle((22, 62, 44, 99), "saddlebrown", "black", 2)
    pen.rectangle((56, 56, 78, 78), "lightyellow", "black", 2)


def _flower(pen: ImageDraw.ImageDraw, colour: Colour) -> None:
    for angle in np.arange(8) * np.pi / 4:
        x, y = 50 + 33 * np.cos(angle), 50 + 33 * np.sin(angle)
        pen.ellipse((x - 17, y - 17, x + 16, y + 16), colour, "black", 2)
    pen.ellipse((28, 28, 72, 72), "gold", "black", 2)


OBJECTS: dict[str, Callable[[ImageDraw.ImageDraw, Colour], None]] = {"face": _face, "flower": _flower, "house": _house}


def _scene(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[int, list[int]]]]:
    """A picture, and the label and x y width height of each of its objects."""

    def colour() -> Colour:
        return tuple(rng.integers(60, 256, 3).tolist())

    width, height = SIZE, SIZE * 4 // 5
    picture = Image.fromarray(rng.integers(70, 190, (4, 5, 3), np.uint8)).resize(
        (width, height), Image.Resampling.BICUBIC
    )
    pen = ImageDraw.Draw(picture)
    for x, y, dx, dy in rng.integers((0, 0, 4, 4), (width, height, 36, 36), (24, 4)).tolist():
        if dx % 3:
            (pen.rectangle if dx % 3 == 1 else pen.ellipse)((x, y, x + dx, y + dy), colour())
        else:
            pen.line((x, y, x + 4 * (dx - 20), y + 4 * (dy - 20)), colour(), 2)

    objects: list[tuple[int, list[int]]] = []
    for _ in range(rng.integers(2, 6)):
        w, h = (rng.integers(52, 100) * rng.uniform(0.9, 1.1, 2)).astype(int).tolist()
        x, y = rng.integers((width - w, height - h)).tolist()
        if all(min(x + w, a + c) - max(x, a) < 8 or min(y + h, b + d) - max(y, b) < 8 for _, (a, b, c, d) in objects):
            label, canvas = int(rng.integers(len(OBJECTS))), Image.new("RGBA", (100, 100))
            list(OBJECTS.values())[label](ImageDraw.Draw(canvas), colour())
            canvas = canvas.resize((w, h))
            picture.paste(canvas, (x, y), canvas)
            objects.append((label, [x, y, w, h]))
    return picture, objects


def write_scenes(folder: Path, *, count: int, seed: int) -> list[Path]:
    """Write pictures, their tags as ``tags.csv``, and their true boxes as COCO in ``boxes.json``."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, names = np.random.default_rng(seed), list(OBJECTS)
    paths = [folder / f"synthetic-{seed}-{number:03}.jpg" for number in range(count)]
    rows, images = ["image,tags"], []
    annotations: list[dict] = []
    for number, path in enumerate(paths):
        picture, objects = _scene(rng)
        picture.save(path, quality=92)
        rows.append(f"{path.name},{';'.join(sorted({names[label] for label, _ in objects}))}")
        images.append(dict(id=number, file_name=path.name, width=picture.width, height=picture.height))
        for label, box in objects:
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=number,
                    category_id=label,
                    bbox=box,
                    area=box[2] * box[3],
                    iscrowd=0,
                )
            )
    categories = [dict(id=label, name=name) for label, name in enumerate(names)]
    (folder / "tags.csv").write_text("\n".join(rows) + "\n")
    (folder / "boxes.json").write_text(
        json.dumps(dict(info={}, images=images, categories=categories, annotations=annotations))
    )
    return paths
