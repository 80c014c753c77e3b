"""Time each part of mmicl beside a plain baseline, on a GPU if there is one, and print a Markdown table."""

import argparse
import os
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="which rows to run (default: all but the long ones)")
    parser.add_argument("--voc", type=Path, default=Path("data/VOCdevkit"), help="needs VOC07's first test photos")
    parser.add_argument("--photos", type=int, default=20, help="how many of them; scale rows take 2,500 times that")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each side, after one to warm up")
    parser.add_argument("--against", default="32e6a03", help="the commit that whole runs are compared with")
    parser.add_argument("--cache", type=Path, help="where whole runs keep features (default: a new folder)")
    args = parser.parse_args()

    from benchmarks import LONG_ROWS, ROWS
    from benchmarks.inputs import Inputs
    from benchmarks.measure import Bench

    rows = ROWS | LONG_ROWS
    if unknown := set(args.rows) - set(rows):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; choose from {', '.join(rows)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MMICL_CACHE"] = str((args.cache or Path(folder, "cache")).absolute())
        inputs, bench = Inputs.write(Path(folder), args.voc.absolute(), args.photos, args.against), Bench(args.repeats)
        for name in args.rows or ROWS:
            rows[name](bench, inputs)


if __name__ == "__main__":
    main()
