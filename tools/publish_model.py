"""Strip a training checkpoint down to what `mmicl detect` or `mmicl search` needs, and name it by its hash."""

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
    parser.add_argument("--half", action="store_true", help="store float16 weights, in half the space")
    args = parser.parse_args()

    checkpoint, _, _ = load_model(args.checkpoint)
    weights = checkpoint["state_dict"]
    if args.half:
        weights = {name: value.half() if value.is_floating_point() else value for name, value in weights.items()}
    path = args.out_dir / f"{args.config.stem}-unnamed.pth"
    classes = checkpoint["meta"].get("dataset_meta", {}).get("classes", [])
    save_model(path, weights, Config.fromfile(args.config), classes)
    print(path.replace(path.with_stem(f"{args.config.stem}-{file_digest(path)[:8]}")))


if __name__ == "__main__":
    main()
