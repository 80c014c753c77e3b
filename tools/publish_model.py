"""Strip a training checkpoint down to what detection needs, and name it by its hash."""

import argparse
from pathlib import Path

from mmengine import Config

from mmicl.apis.model_file import load_model, save_model
from mmicl.files import file_digest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--out-dir", type=Path, default=Path())
    args = parser.parse_args()

    checkpoint, _, _ = load_model(args.checkpoint)
    path = args.out_dir / f"{args.config.stem}-unnamed.pth"
    save_model(
        path, checkpoint["state_dict"], Config.fromfile(args.config), checkpoint["meta"]["dataset_meta"]["classes"]
    )
    print(path.replace(path.with_stem(f"{args.config.stem}-{file_digest(path)[:8]}")))


if __name__ == "__main__":
    main()
