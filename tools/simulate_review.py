"""Does the order of `mmicl review` teach more than a random one? True boxes stand in for the user.

It boxes so many photos in each order, trains again as the page's button does, and prints AP50 on the run's --val.
The run itself is left as it is.
"""

import argparse
import copy
import json
import random
import subprocess
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from mmicl.io.tags import PhotoFolder, read_tags
from mmicl.review.corrections import CORRECTIONS, Corrections, Edit
from mmicl.review.order import TeachingOrder
from mmicl.review.run import Box, Run
from mmicl.review.training import fit_command


def true_boxes(run: Run, source: Path) -> list[list[Box]]:
    boxes = read_tags(PhotoFolder(Path(run.command["photos"])), source, with_boxes=True).boxes
    return [
        [Box(box.tag, box.corners) for box in boxes[Path(photo.path)] if box.tag in run.classes and not box.ignored]
        for photo in run.photos
    ]


def score(run: Run, truth: Sequence[list[Box]], chosen: Sequence[int]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        trial = copy.copy(run)
        trial.folder = Path(folder)
        corrections = Corrections(trial.folder / CORRECTIONS)
        for i in chosen:
            corrections.save(run.photos[i], Edit(truth[i], done=True), run.classes)
        subprocess.run(fit_command(trial, corrected=True), check=True, stdout=subprocess.DEVNULL)
        return round(100 * (Run(trial.folder).mean_ap or 0), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the --out of `mmicl fit --tags ... --val ...`")
    parser.add_argument("truth", type=Path, help="the true boxes of its training photos")
    parser.add_argument("--photos", type=int, default=2, help="to box, for each class (default: 2)")
    parser.add_argument("--draws", type=int, default=3, help="of the random order (default: 3)")
    parser.add_argument("--dry-run", action="store_true", help="only count the boxes and classes that each order gets")
    args = parser.parse_args()

    run = Run(args.run)
    if not run.command["val"] and not args.dry_run:
        parser.error("the run was made without --val, so there is nothing to score on")
    truth, count = true_boxes(run, args.truth), args.photos * len(run.classes)
    tagged = [i for i, photo in enumerate(run.photos) if photo.tags]  # random is spared the photos with nothing to box
    count = min(count, len(tagged))
    orders = {"review": [i for i, _ in islice(TeachingOrder(run)({}), count)]}
    orders |= {f"random {draw}": random.Random(draw).sample(tagged, count) for draw in range(args.draws)}
    for name, chosen in orders.items():
        boxes = [box for i in chosen for box in truth[i]]
        row = dict(order=name, photos=count, boxes=len(boxes), classes=len({box.tag for box in boxes}))
        print(json.dumps(row if args.dry_run else row | dict(AP50=score(run, truth, chosen))), flush=True)


if __name__ == "__main__":
    main()
