"""Make a training run fit to share. Writes weights without the optimiser's state, named by their hash; the log's
progress and scores; a model card; and an entry in a metafile."""

import argparse
from pathlib import Path

from mmicl.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--logs", type=Path, nargs="+", required=True, help="of training and of testing, in order")
    parser.add_argument("--hardware", required=True, help="what it was trained on")
    parser.add_argument("--out-dir", type=Path, default=Path("published"), help="(default: published)")
    parser.add_argument("--metafile", type=Path, help="(default: metafile.yml in --out-dir)")
    parser.add_argument("--half", action="store_true", help="store float16 weights, in half the space")
    args = parser.parse_args()
    args.metafile = args.metafile or args.out_dir / "metafile.yml"

    from mmicl.engine.publish import publish

    try:
        print(publish(**vars(args)))
    except (UserError, OSError) as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
