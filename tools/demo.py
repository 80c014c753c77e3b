"""Train a detector from the tags of synthetic pictures, score it on held-out ones, and draw a few."""

import argparse
from pathlib import Path

from mmicl.apis import fit
from mmicl.cli.main import main as mmicl
from mmicl.datasets.synthetic import SIZE, write_scenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/demo"))
    out = parser.parse_args().out

    write_scenes(out / "train", count=200, seed=0)
    held_out = write_scenes(out / "held-out", count=60, seed=1)
    result = fit(
        out / "train",
        tags=out / "train" / "tags.csv",
        val=out / "held-out" / "boxes.json",
        out=out / "run",
        size=SIZE,
        overwrite=True,
    )
    assert result is not None
    mmicl(
        [
            "detect",
            str(result.model),
            *map(str, held_out[:8]),
            "--draw",
            str(out / "pictures"),
            "--overwrite",
            "--out",
            str(out / "found.json"),
        ]
    )
    print(f"\nmAP on {len(held_out)} held-out synthetic pictures: {100 * result.metrics['mAP']:.1f}")
    print(f"Pictures with their boxes: {out / 'pictures'}\nReport: {out / 'run' / 'report.html'}")


if __name__ == "__main__":
    main()
