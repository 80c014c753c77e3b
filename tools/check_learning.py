"""Show in minutes that a VGG16 config learns: CorLoc on a few dozen VOC07 train images, before and after training.

The images are smaller and the proposals fewer than in the recipe, and the learning rate is lower.
"""

import argparse
from pathlib import Path

from mmengine import Config
from mmengine.registry import init_default_scope

from mmicl.registry import DATASETS, RUNNERS

CLASSES = ("aeroplane", "car", "motorbike", "tvmonitor")
IMAGES_PER_CLASS = 10
SCALE = (320, 240)
PROPOSALS = 60
MIN_SIZE = 90  # in the original image; at this scale, one cell for each of the 7 x 7 bins
LEARNING_RATE = 5e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    args = parser.parse_args()

    cfg = Config.fromfile(args.config)
    init_default_scope(cfg.default_scope)
    split = dict(ann_file="VOC2007/ImageSets/Main/train.txt")
    voc = DATASETS.build(cfg.train_dataloader.dataset | split)
    tags = [[voc.metainfo["classes"][label] for label in voc.get_data_info(i)["tags"]] for i in range(len(voc))]
    chosen = [i for name in CLASSES for i in [i for i, each in enumerate(tags) if each == [name]][:IMAGES_PER_CLASS]]

    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.num_workers = 0
        loader.dataset.update(split, indices=chosen)
        _, proposals, resize, *_ = loader.dataset.pipeline
        proposals.proposer.grouping.max_proposals = PROPOSALS
        proposals.min_size = MIN_SIZE
        resize.scales = [SCALE]
    cfg.work_dir = f"work_dirs/check_learning/{args.config.stem}"
    cfg.model.test_cfg.update(score_thr=0, max_per_img=10_000)  # so that an untrained model has a box for every tag
    cfg.train_cfg.max_epochs = args.epochs
    cfg.train_dataloader.batch_size = 4  # the same batch without accumulation, which is faster
    cfg.optim_wrapper.optimizer.lr = LEARNING_RATE
    cfg.default_hooks.checkpoint = cfg.param_scheduler = None

    runner = RUNNERS.build(cfg)
    runner.model.init_weights()
    before = runner.val()["corloc/mean"]
    runner.train()
    after = runner.message_hub.get_scalar("val/corloc/mean").current()
    print(f"{args.config.stem}: CorLoc on {len(chosen)} images went from {100 * before:.1f} to {100 * after:.1f}")


if __name__ == "__main__":
    main()
