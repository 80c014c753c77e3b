"""Find a config's seeds, score them against the true boxes, and draw them. No head is trained.

It also takes the config.py of `mmicl fit`.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from mmengine import Config, DictAction
from mmengine.registry import init_default_scope

from mmicl.compute import select_device
from mmicl.engine.stages import leaves, prepare_dataset
from mmicl.errors import UserError
from mmicl.evaluation.breakdown import errors_text, sort_errors
from mmicl.files import write_atomically
from mmicl.io.images import image_shape
from mmicl.io.outputs import claim_outputs
from mmicl.io.results import PhotoBoxes
from mmicl.io.tags import PhotoFolder, read_boxed
from mmicl.io.text import class_numbers, fold
from mmicl.process import sharing_cores, tune_process
from mmicl.registry import DATASETS, MODELS
from mmicl.report.drawing import draw_boxes
from mmicl.seeds import Seeds

DRAWING_SIDE = 1000


def prepared_seeds(cfg: Config) -> tuple[Sequence[str], list[Path], Callable[[str], Seeds]]:
    """The training set's classes and photos, and what gives a photo's seeds."""
    init_default_scope("mmicl")
    dataset = next(leaves(DATASETS.build(cfg.train_dataloader.dataset)))
    with sharing_cores():
        preparation = prepare_dataset(MODELS.build(cfg.model).to(select_device()), dataset)
    if preparation.seeds is None:
        raise UserError("The config's training pipeline has no mmicl.LoadSeeds.")
    return dataset.metainfo["classes"], [Path(info["img_path"]) for info in preparation.infos], preparation.seeds


def seed_errors(
    classes: Sequence[str], photos: Sequence[Path], seeds_of: Callable[[str], Seeds], source: Path
) -> Counter[str]:
    """See :func:`sort_errors`. ``source`` has the true boxes."""
    truth = {photo.resolve(): boxes for photo, boxes in read_boxed(source, PhotoFolder(photos[0].parent)).boxes.items()}
    number, counts = class_numbers(classes), Counter[str]()
    for photo in (photo for photo in photos if photo.resolve() in truth):
        seeds, boxes = seeds_of(str(photo)), [box for box in truth[photo.resolve()] if fold(box.tag) in number]
        corners = torch.tensor([box.corners for box in boxes]).view(-1, 4)
        labels = torch.tensor([number[fold(box.tag)] for box in boxes], dtype=torch.long)
        counts += sort_errors(
            seeds.boxes, seeds.labels, corners, labels, torch.tensor([b.ignored for b in boxes]).bool()
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--boxes", type=Path, help="true boxes of the training photos, as for `mmicl fit --val`")
    parser.add_argument("--draw", type=Path, help="a folder for pictures of the seeds")
    parser.add_argument("--pictures", type=int, default=50, help="how many (default: 50)")
    parser.add_argument("--overwrite", action="store_true", help="replace pictures that exist")
    parser.add_argument("--cfg-options", nargs="+", action=DictAction, default={}, help="as for tools/train.py")
    args = parser.parse_args()

    tune_process()
    cfg = Config.fromfile(args.config)
    cfg.merge_from_dict(args.cfg_options)
    classes, photos, seeds_of = prepared_seeds(cfg)
    spread = photos[:: max(1, len(photos) // args.pictures)][: args.pictures] if args.draw else []
    pictures = {photo: args.draw / f"{number}-{photo.stem}.jpg" for number, photo in enumerate(spread)}
    claim_outputs(pictures.values(), inputs=photos, overwrite=args.overwrite)
    for photo, picture in pictures.items():
        seeds = seeds_of(str(photo))
        found = PhotoBoxes(
            photo, photo.name, *image_shape(photo), seeds.boxes.numpy(), seeds.weights.numpy(), seeds.labels.numpy()
        )
        write_atomically(picture, draw_boxes(found, classes, max_side=DRAWING_SIDE))
    if args.boxes:
        print("Seeds:", errors_text(seed_errors(classes, photos, seeds_of, args.boxes)))


if __name__ == "__main__":
    main()
