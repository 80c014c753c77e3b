"""The config that ``mmicl fit`` writes: the default recipe, sized to the data."""

import json
import math
from collections.abc import Container
from pathlib import Path

import numpy as np
from mmengine import Config, ConfigDict

from mmicl.features.backbones.vit import empty_vit
from mmicl.features.backbones.weights import pinned_weights
from mmicl.io.images import image_shape
from mmicl.io.tags import TaggedPhotos
from mmicl.io.text import class_numbers, fold

DEFAULT_CONFIG = "default/mmicl_dinov2-s_voc07.py"
DINOV2 = {f"dinov2-{size[0]}": f"vit_{size}_patch14_reg4_dinov2.lvd142m" for size in ("small", "base", "large")}
MIN_SIZE, USUAL_SIZE, MAX_SIZE = 224, 504, 8000
TILE, MAX_UNTILED = 36, 50  # patches a side
MAX_MORE_BOXES = 8  # times as many in a tiled photo
# Training sees each photo as often as the default recipe does, but at least and at most so many photos in all.
MIN_SEEN, MAX_SEEN = 2500, 50_000
RARE_SHARE = 0.015  # photos of a class that is on a smaller share of them are repeated, as LVIS does
DRAWN_EPOCHS = 3  # at least, with drawn boxes: the first is learnt mostly from those
ROUND = 2500  # photos between two checkpoints, at most


def shipped_config(name: str = DEFAULT_CONFIG) -> Config:
    """Installing copies the configs into the package. In a clone they stand beside it."""
    package = Path(__file__).parents[1]
    return Config.fromfile((package / ".mim" if (package / ".mim").is_dir() else package.parent) / "configs" / name)


def pipeline_step(cfg: Config, name: str) -> ConfigDict:
    """A step of the training pipeline."""
    dataset = cfg.train_dataloader.dataset
    return next(step for step in dataset.get("dataset", dataset).pipeline if step.type.endswith(name))


def backbone_settings(name: str) -> dict:
    """What a config needs to know of ``--backbone``. Downloads the weights, to learn their commit."""
    arch = DINOV2.get(name.lower(), name.removeprefix("timm/"))
    vit = empty_vit(arch)
    mean, std = ([255 * value for value in vit.pretrained_cfg[key]] for key in ("mean", "std"))
    return dict(
        backbone=dict(arch=arch, weights=pinned_weights(vit.pretrained_cfg)),
        data_preprocessor=dict(type="mmicl.ImagePreprocessor", mean=mean, std=std),
        divisor=vit.patch_embed.patch_size[0],
    )


def photo_list(tagged: TaggedPhotos, classes: list[str]) -> str:
    """The annotation file of a ``TaggedImageDataset``. Only a set that was read for scoring has ``instances``."""
    number = class_numbers(classes)
    items: list[dict] = []
    for photo, labels in tagged.labels.items():
        boxes = [(box, number[fold(box.tag)]) for box in tagged.boxes.get(photo, ()) if fold(box.tag) in number]
        instances = [
            # They end on their last pixel, as VOC's do.
            dict(bbox=np.subtract(box.corners, (0, 0, 1, 1)).tolist(), bbox_label=label, ignore_flag=int(box.ignored))
            for box, label in boxes
            if photo not in tagged.complete
        ]
        tags = [number[key] for label in labels if (key := fold(tagged.classes[label])) in number]
        items.append(dict(img_id=len(items), img_path=str(photo.absolute()), tags=tags, instances=instances))
        items[-1]["height"], items[-1]["width"] = image_shape(photo)
        if tagged.unknown.get(photo):
            items[-1]["unknown"] = tagged.unknown[photo]
        if photo in tagged.complete:
            items[-1]["drawn"] = [dict(bbox=box.corners, bbox_label=label) for box, label in boxes]
            items[-1]["partly_drawn"] = not tagged.complete[photo]
    return json.dumps(dict(metainfo=dict(classes=classes), data_list=items))


def _tile(cfg: Config, side: float) -> None:
    """For photos that are so many patches long: tiles for the backbone, windows for training, and more boxes."""
    model, more = cfg.model, min((side / TILE) ** 2, MAX_MORE_BOXES)
    model.backbone.tile = TILE
    for part, key in ((model.proposer, "count"), (model.roi_head, "second_look")):
        part[key] = round(more * part[key])
    model.test_cfg.update({key: round(math.sqrt(more) * model.test_cfg[key]) for key in ("nms_pre", "max_per_img")})
    pipeline = cfg.train_dataloader.dataset.pipeline
    place = pipeline.index(pipeline_step(cfg, "LoadSeeds")) + 1
    pipeline.insert(place, dict(type="mmicl.CropAroundSeeds", side=TILE, prob=0.7))


def adapted_config(tagged: TaggedPhotos, *, size: int, backbone: dict | None, seed: int) -> Config:
    """The config for these photos. It holds no tag, so no text of the user's is ever read as code.

    Args:
        tagged: The training photos.
        size: The long side at which the backbone sees a photo.
        backbone: What :func:`backbone_settings` gave, if not the default recipe's.
        seed: Of all random numbers.
    """
    cfg = shipped_config()
    cfg.model.num_classes, cfg.randomness.seed = len(tagged.classes), seed
    if (side := size / (backbone or pipeline_step(cfg, "LoadFeatures"))["divisor"]) > MAX_UNTILED:
        _tile(cfg, side)
    train_pipeline, test_pipeline = cfg.train_dataloader.dataset.pipeline, cfg.test_dataloader.dataset.pipeline
    if backbone and backbone["backbone"]["arch"] != DINOV2["dinov2-s"]:
        cfg.model.backbone.update(backbone["backbone"])
        cfg.model.data_preprocessor = backbone["data_preprocessor"]
    for step in (*train_pipeline, *test_pipeline, *cfg.tta_pipeline):
        if "scales" in step:
            step.update(scales=[(size, size)], divisor=(backbone or step)["divisor"])

    dataset = dict(type="mmicl.TaggedImageDataset", pipeline=train_pipeline)
    cfg.train_dataloader.dataset = dict(type="ClassBalancedDataset", oversample_thr=RARE_SHARE, dataset=dataset)
    cfg.test_dataloader.dataset = dataset | dict(pipeline=test_pipeline, test_mode=True)
    cfg.test_evaluator = [dict(type="mmicl.VOCMetric", eval_mode="area"), dict(type="mmicl.CorLocMetric")]
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.pop("proposer")

    seen = min(max(cfg.train_cfg.max_epochs * len(tagged.labels), MIN_SEEN), MAX_SEEN)
    cfg.train_cfg.max_epochs = max(-(-seen // ROUND), DRAWN_EPOCHS * bool(tagged.complete))
    cfg.train_dataloader.sampler = dict(type="mmicl.RoundSampler", photos=-(-seen // cfg.train_cfg.max_epochs))
    return cfg


def config_text(cfg: Config, folder: Path, lists: Container[str]) -> str:
    """The config's file, for ``train.json`` and perhaps ``val.json`` in this folder."""
    cfg.train_dataloader.dataset.dataset.ann_file = str(folder / "train.json")
    cfg.test_dataloader.dataset.ann_file = str(folder / ("val.json" if "val.json" in lists else "train.json"))
    # mmengine fills in {{ ... }} before it parses a file, so a path with those braces is spelt in escapes.
    text = cfg.pretty_text.replace("{{", r"\x7b\x7b")
    return f"# Written by `mmicl fit`. Train it again with `mim train mmdet`.\n{text}"
