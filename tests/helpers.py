import json
import shutil
from pathlib import Path

import torch
from mmdet.datasets import VOCDataset
from mmengine import Config

from mmicl.cli.main import main
from mmicl.registry import RUNNERS

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored"  # never rewrite these: add files when the format changes
DEFAULT, ICL = "mmicl_dinov2-s_voc07", "icl_dinov2-s_voc07"
CONFIGS = sorted(path for path in (ROOT / "configs").glob("*/*.py") if path.parent.name not in ("_base_", "retrain"))


def mmicl(*args):
    return main([str(arg) for arg in args])


def random_boxes(count):
    corners = torch.rand(count, 2) * 50
    return torch.cat([corners, corners + 2 + torch.rand(count, 2) * 48], 1)


def write_voc(root, scenes, move_box=lambda box: box):
    """The last picture has no objects."""
    coco = json.loads((scenes / "boxes.json").read_text())
    for folder in (root / "VOC2007", root / "VOC2012"):
        for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
            (folder / name).mkdir(parents=True)
        ids = [f"{image['id'] + 1:06}" for image in coco["images"]]
        for name, image in zip(ids, coco["images"]):
            shutil.copy(scenes / image["file_name"], folder / "JPEGImages" / f"{name}.jpg")
            objects = ""
            for each in coco["annotations"]:
                if each["image_id"] == image["id"] and name != ids[-1]:
                    x, y, w, h = move_box(each["bbox"])
                    objects += (
                        f"<object><name>{VOCDataset.METAINFO['classes'][each['category_id']]}</name><bndbox>"
                        f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
                        "</bndbox></object>"
                    )
            size = f"<size><width>{image['width']}</width><height>{image['height']}</height></size>"
            (folder / "Annotations" / f"{name}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
        for split in ("train", "val", "trainval", "test"):
            (folder / "ImageSets" / "Main" / f"{split}.txt").write_text("\n".join(ids) + "\n")
    return root


def write_flickr(root, scenes):
    """Captions of the same pictures, laid out as Flickr8k."""
    coco = json.loads((scenes / "boxes.json").read_text())
    shutil.copytree(scenes, root / "images")
    (root / "text").mkdir()
    names = [image["file_name"] for image in coco["images"]]
    lines = [
        f"{names[each['image_id']]}#{i}\tA {coco['categories'][each['category_id']]['name']} .\n"
        for i, each in enumerate(coco["annotations"])
    ]
    lines += [f"{name}#99\tPicture number {i}\n" for i, name in enumerate([*names, "missing.jpg.1"])]
    (root / "text" / "Flickr8k.token.txt").write_text("".join(lines))
    for split in ("train", "dev", "test"):
        (root / "text" / f"Flickr_8k.{split}Images.txt").write_text("\n".join(names))
    return root


def walk(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list | tuple):
        for child in list(node.values() if isinstance(node, dict) else node):
            yield from walk(child)


def small_config(name, voc, work_dir, options=()):
    """A real config on small images, with narrow layers, and with no weights but DINOv2's.

    ``name`` is that of one of ours, or a path. With ``voc=None`` the data stays where the config says.
    """
    cfg = Config.fromfile(next((path for path in CONFIGS if path.stem == name), name))
    for node in walk(cfg._cfg_dict):
        if "scales" in node:
            node["scales"] = [(side // 7, side // 7) for side in map(min, node["scales"])]
        kind = node.get("type", "")
        if kind.endswith("RegionProposer"):
            node["scale"] = (112, 112)
        if kind.endswith("RegionGrouping"):
            node["max_proposals"] = 24
        if kind.endswith("DilatedVGG16"):
            node["weights"] = None
        if kind.endswith("RoIEmbedding"):
            node.update(width=16, vgg_weights=None)
        if kind.endswith(("VOCTagDataset", "CaptionDataset")) and voc is not None:
            node["data_root"] = str(voc)
        if "num_workers" in node:
            node["num_workers"] = 0
        node.pop("init_cfg", None)
    cfg.train_cfg.max_epochs = 2
    cfg.merge_from_dict(dict(work_dir=str(work_dir), log_level="ERROR") | dict(options))
    return cfg


def build_runner(cfg):
    cfg = cfg.copy()
    cfg.__dict__["_format_python_code"] = False  # yapf would take most of a test's time
    return RUNNERS.build(cfg)


def assert_same_weights(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=0)
