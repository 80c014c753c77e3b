"""The config that ``mmicl fit`` writes: the default recipe, adapted to the data."""

from pathlib import Path

from mmengine import Config

from mmicl.tags import TaggedPhotos

DEFAULT_CONFIG = Path(__file__).parents[1] / ".mim" / "configs" / "icl" / "icl_dinov2-s_voc07.py"

# Training takes the default recipe's epochs, within these numbers of steps.
MIN_STEPS, MAX_STEPS = 2500, 50_000
# Photos of a class that is on a smaller share of them are repeated, as LVIS does.
RARE_SHARE = 0.015
# A class that is missing from fewer photos than this share has too few negatives to learn from.
UBIQUITOUS_SHARE = 0.05
# The cue then learns faster, or it does not tell two such classes apart by the few photos that lack one.
UBIQUITOUS_LR_MULT = 2
CHECKPOINT_STEPS = 1000


def default_config() -> Config:
    return Config.fromfile(DEFAULT_CONFIG.resolve())


def adapted_config(tagged: TaggedPhotos, *, train_file: Path, test_file: Path, size: int | None, seed: int) -> Config:
    """The config for these photos. It holds no tag, so no text of the user's is ever read as code.

    Args:
        tagged: The training photos.
        train_file: Their list, for ``TaggedImageDataset``.
        test_file: The list of the photos to score.
        size: The long side at which the backbone sees a photo, if not the default recipe's.
        seed: Of all random numbers.
    """
    cfg, photos = default_config(), len(tagged.labels)
    cfg.model.num_classes = len(tagged.classes)
    cfg.model.extent_cue.ubiquitous = [
        label for label, count in enumerate(tagged.negatives()) if count < UBIQUITOUS_SHARE * photos
    ]
    if cfg.model.extent_cue.ubiquitous:
        cfg.optim_wrapper.paramwise_cfg = dict(custom_keys=dict(extent_cue=dict(lr_mult=UBIQUITOUS_LR_MULT)))
    cfg.custom_hooks.append(dict(type="mmicl.SmallObjectHook"))
    cfg.randomness.seed = seed

    train_pipeline, test_pipeline = cfg.train_dataloader.dataset.pipeline, cfg.test_dataloader.dataset.pipeline
    for step in (*train_pipeline, *test_pipeline, *cfg.tta_pipeline):
        if size and "scales" in step:
            step.scales = [(size, size)]
    dataset = dict(type="mmicl.TaggedImageDataset", ann_file=str(train_file), pipeline=train_pipeline)
    cfg.train_dataloader.dataset = dict(type="ClassBalancedDataset", oversample_thr=RARE_SHARE, dataset=dataset)
    cfg.test_dataloader.dataset = dataset | dict(ann_file=str(test_file), pipeline=test_pipeline, test_mode=True)
    cfg.test_evaluator = [dict(type="mmdet.VOCMetric", eval_mode="area"), dict(type="mmicl.CorLocMetric")]
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.pop("proposer")

    steps = min(max(cfg.train_cfg.max_epochs * photos, MIN_STEPS), MAX_STEPS)
    cfg.train_cfg.max_epochs = max(1, round(steps / photos))
    cfg.default_hooks.checkpoint.interval = max(1, CHECKPOINT_STEPS // photos)
    cfg.default_hooks.logger.interval = cfg.log_processor.window_size = min(photos, max(1, steps // 50))
    return cfg


def config_text(cfg: Config) -> str:
    """mmengine fills in ``{{ ... }}`` before it parses a file, so a path with those braces is spelt in escapes."""
    text = cfg.pretty_text.replace("{{", r"\x7b\x7b")
    return f"# Written by `mmicl fit`. Train it again with `mim train mmdet`.\n{text}"
