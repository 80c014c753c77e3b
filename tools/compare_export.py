"""Score a model and its ONNX files on the same boxed photos."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mmicl.apis import Detector
from mmicl.evaluation.scores import Truth, score_boxes
from mmicl.export.check import open_session, run_session
from mmicl.io.images import read_photo
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.io.text import class_numbers, fold

RESAMPLES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint, or a name in the model zoo")
    parser.add_argument("exported", type=Path, nargs="+", help="its .onnx files")
    parser.add_argument("--photos", type=Path, default=Path("data/VOCdevkit/VOC2007/JPEGImages"))
    parser.add_argument("--boxes", type=Path, default=Path("data/VOCdevkit/VOC2007/ImageSets/Main/val.txt"))
    parser.add_argument("--count", type=int, help="only the first so many photos")
    args = parser.parse_args()

    detector, known = Detector(args.model), read_tags(PhotoFolder(args.photos), args.boxes, with_boxes=True)
    runs: dict[str, Callable] = {args.model: lambda pixels: detector(pixels).pred_instances}
    runs |= {path.name: partial(run_session, open_session(path)) for path in args.exported}
    found: dict[str, list[PhotoBoxes]] = {name: [] for name in runs}
    number, truth, seconds = class_numbers(detector.classes), [], dict.fromkeys(runs, 0.0)
    for path in list(known.labels)[: args.count]:
        boxes, photo = [box for box in known.boxes[path] if fold(box.tag) in number], read_photo(path)
        fields = [box.corners for box in boxes], [number[fold(box.tag)] for box in boxes], [b.ignored for b in boxes]
        truth.append(Truth(*map(np.array, fields)))
        for name, run in runs.items():
            start = time.process_time()
            found[name].append(PhotoBoxes.of(path, path.name, photo.shape, run(photo.pixels)))
            seconds[name] += time.process_time() - start

    def mean_ap(name: str, rows: np.ndarray) -> float:
        chosen = [found[name][i] for i in rows], [truth[i] for i in rows]
        return 100 * score_boxes(*chosen, detector.classes, detector.thresholds)["AP50"]

    draws = [np.arange(len(truth)), *np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))]
    scores = {name: np.array([mean_ap(name, rows) for rows in draws]) for name in runs}
    print(f"{len(truth)} photos\n\n| Model | mAP | Difference | 95% interval | CPU seconds a photo |\n{'|---' * 5}|")
    for name, values in scores.items():
        gaps = values - scores[args.model]
        low, high = np.percentile(gaps[1:], (2.5, 97.5))
        cells = f"{values[0]:.2f} | {gaps[0]:+.2f} | {low:+.2f} to {high:+.2f} | {seconds[name] / len(truth):.2f}"
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
