"""VOC and COCO as tagged images. A training set forgets its boxes as it reads them."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from mmdet.datasets import CocoDataset, VOCDataset
from mmengine.fileio import load

from mmicl.errors import UserError
from mmicl.io.images import image_shape
from mmicl.registry import DATASETS


def _with_tags(info: dict, tags: set[int], *, keep_boxes: bool) -> dict:
    return info | dict(tags=sorted(tags), instances=info["instances"] if keep_boxes else [])


@DATASETS.register_module()
class VOCTagDataset(VOCDataset):
    """PASCAL VOC. An image's tags are the classes of its objects, leaving out those marked ``difficult``.

    Args:
        annotated: False for a split whose XML files are not public, such as VOC12 test.
    """

    def __init__(self, *, annotated: bool = True, **kwargs: Any) -> None:
        self.annotated, self.classes_given = annotated, "classes" in (kwargs.get("metainfo") or {})
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        if not Path(self.ann_file).is_file():
            raise UserError(
                f"PASCAL VOC is missing: there is no {Path(self.ann_file).absolute()}. Download it with "
                "`python tools/download_voc.py`, or link your copy to data/VOCdevkit."
            )
        return super().load_data_list()

    def _parse_instance_info(self, raw_ann_info: Element, minus_one: bool = True) -> list[dict]:
        for name in (item.findtext("name") for item in raw_ann_info.findall("object")):
            if not self.classes_given and name not in self.metainfo["classes"]:  # mmdet would drop it without a word
                raise UserError(f"{name!r} is not one of VOC's classes. Name yours in the data set's `metainfo`.")
        return super()._parse_instance_info(raw_ann_info, minus_one)

    def parse_data_info(self, img_info: dict) -> dict:
        if not self.annotated:
            path = str(Path(self.sub_data_root, img_info["file_name"]))
            height, width = image_shape(path)
            return dict(img_path=path, img_id=img_info["img_id"], height=height, width=width, instances=[], tags=[])
        try:
            info = super().parse_data_info(img_info)
        except (OSError, ParseError, AttributeError, ValueError) as error:
            raise UserError(
                f"Cannot read the annotation {img_info['xml_path']}: {error}. Restore it, or take "
                f"{img_info['img_id']} out of {self.ann_file}."
            ) from error
        tags = {instance["bbox_label"] for instance in info["instances"] if not instance["ignore_flag"]}
        return _with_tags(info, tags, keep_boxes=self.test_mode)


@DATASETS.register_module()
class CocoTagDataset(CocoDataset):
    """COCO. An image's tags are the classes of its annotations, crowds included.

    The classes are the file's categories, in its order, or those of them that ``metainfo`` names.
    """

    def __init__(self, **kwargs: Any) -> None:
        self.classes_given = "classes" in (kwargs.get("metainfo") or {})
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        if not Path(self.ann_file).is_file():
            raise UserError(
                f"COCO is missing: there is no {Path(self.ann_file).absolute()}. Download it from cocodataset.org, "
                "or link your copy to data/coco."
            )
        own, given = (
            [each["name"] for each in load(self.ann_file, "json")["categories"]],
            list(self.metainfo["classes"]),
        )
        if not self.classes_given and own != given:
            self._metainfo.update(classes=tuple(own), palette=None)
        elif given != [name for name in own if name in given]:  # mmdet numbers them in the file's order
            raise UserError(f"`metainfo` must name categories of {self.ann_file}, in its order: {', '.join(own)}.")
        return super().load_data_list()

    def parse_data_info(self, raw_data_info: dict) -> dict:
        # From the raw annotations: mmdet drops some of them for the size of their box.
        categories = {annotation["category_id"] for annotation in raw_data_info["raw_ann_info"]}
        tags = {self.cat2label[category] for category in categories if category in self.cat2label}
        if not self.test_mode:
            raw_data_info = raw_data_info | dict(raw_ann_info=[])
        return _with_tags(super().parse_data_info(raw_data_info), tags, keep_boxes=self.test_mode)
