"""Run `mmicl fit` with its defaults on each of a folder of data sets, and print a Markdown table. It resumes.

A set is a sub-folder with the photos `train/` and `test/`, their `tags.csv`, and true boxes as COCO in `train.json` and
`test.json`. Those of `train.json` only score the seeds, unless --boxed hands some of them to `fit`.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path
from statistics import mean

from mmengine import Config
from score_seeds import prepared_seeds, seed_errors

from mmicl.apis import fit
from mmicl.evaluation.breakdown import KINDS
from mmicl.files import write_atomically
from mmicl.process import tune_process

BAD_AP, GOOD_AP = 0.2, 0.6


def few_boxes(coco: dict, photos: int, draw: int) -> dict:
    """The same COCO set with only so many photos of each class, drawn at random."""
    rng, chosen = random.Random(draw), set[int]()
    for category in coco["categories"]:
        own = sorted({each["image_id"] for each in coco["annotations"] if each["category_id"] == category["id"]})
        chosen.update(rng.sample(own, min(photos, len(own))))
    images = [each for each in coco["images"] if each["id"] in chosen]
    return coco | dict(images=images, annotations=[each for each in coco["annotations"] if each["image_id"] in chosen])


def run(data: Path, out: Path, boxed: int, draw: int) -> dict:
    """One run's figures. They are kept in its folder."""
    if not (kept := out / "figures.json").exists():
        if boxes := out / "few.json" if boxed else None:
            write_atomically(boxes, json.dumps(few_boxes(json.loads((data / "train.json").read_bytes()), boxed, draw)))
        start = time.monotonic()
        fit(data / "train", tags=data / "tags.csv", boxes=boxes, val=data / "test.json", out=out, overwrite=True)
        figures = json.loads((out / "report.json").read_bytes()) | dict(seconds=time.monotonic() - start)
        if not boxed:
            figures["seeds"] = seed_errors(*prepared_seeds(Config.fromfile(out / "config.py")), data / "train.json")
        write_atomically(kept, json.dumps(figures))
    return json.loads(kept.read_bytes())


def row(name: str, runs: list[dict]) -> list[str]:
    scores = [[100 * each["val"][key] for each in runs] for key in ("AP50_11", "AP75")]
    spread = f" ({min(scores[0]):.1f} to {max(scores[0]):.1f})" * (len(runs) > 1)
    seeds, errors = (
        Counter[str](runs[0].get("seeds")),
        sum((Counter(each["val"]["errors"]) for each in runs), Counter()),
    )
    totals = sum(seeds[kind] for kind in KINDS), seeds["right"] + seeds["missed"]
    wrong = sorted(KINDS[1:], key=lambda kind: -errors[kind])[:2]
    return [
        name,
        f"{mean(scores[0]):.1f}{spread}",
        f"{mean(scores[1]):.1f}",
        *(f"{100 * seeds['right'] / total:.0f}" if total else "" for total in totals),
        ", ".join(f"{kind} {errors[kind] / max(sum(errors[each] for each in KINDS), 1):.0%}" for kind in wrong),
        f"{mean(each['seconds'] for each in runs):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the folder of data sets")
    parser.add_argument("names", nargs="*", help="which of them (default: all)")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/fields"), help="for the runs and their reports")
    parser.add_argument("--boxed", type=int, default=0, help="photos of each class whose boxes `fit` gets (default: 0)")
    parser.add_argument("--draws", type=int, default=3, help="of those photos (default: 3)")
    args = parser.parse_args()

    tune_process()
    names = args.names or sorted(path.parent.name for path in args.sets.glob("*/tags.csv"))
    draws = range(args.draws if args.boxed else 1)
    results = {
        name: [run(args.sets / name, args.out / f"{name}-{args.boxed}-{draw}", args.boxed, draw) for draw in draws]
        for name in names
    }
    runs = [each for runs in results.values() for each in runs]
    means = [f"{100 * mean(each['val'][key] for each in runs):.1f}" for key in ("AP50_11", "AP75")]
    heading = ["Set", "AP50", "AP75", "Seeds: precision", "Seeds: recall", "Most common errors", "Seconds"]
    for cells in (heading, ["---"] * 7, *map(row, results, results.values()), ["Mean", *means, *[""] * 4]):
        print("|", " | ".join(cells), "|")
    judged = [
        (score["AP50_11"], each["classes"][name]["doubtful"])
        for each in runs
        for name, score in each["val"]["classes"].items()
        if score["objects"]
    ]
    for title, doubts in (
        (f"under {100 * BAD_AP:.0f}", [doubtful for ap, doubtful in judged if ap < BAD_AP]),
        (f"over {100 * GOOD_AP:.0f}", [doubtful for ap, doubtful in judged if ap > GOOD_AP]),
    ):
        print(f"Doubted: {sum(doubts)} of the {len(doubts)} classes {title} AP")


if __name__ == "__main__":
    main()
