"""A finished run of ``mmicl fit``, read into memory: training again replaces its files while the page is open."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mmicl.errors import UserError
from mmicl.files import file_digest

FILES = ("report.json", "train.json", "boxes.json")


class Box(NamedTuple):
    """``corners`` are x1 y1 x2 y2 in the upright photo."""

    tag: str
    corners: tuple[float, ...]
    score: float | None = None  # only the model's boxes have one
    crowd: bool = False

    @classmethod
    def of_coco(cls, annotation: dict, names: dict[int, str]) -> "Box":
        x, y, width, height = map(float, annotation["bbox"])
        corners = tuple(round(value, 2) for value in (x, y, x + width, y + height))
        return cls(names[annotation["category_id"]], corners, annotation.get("score"), bool(annotation.get("iscrowd")))


@dataclass
class Photo:
    name: str
    path: str
    width: int
    height: int
    tags: list[str]
    found: list[Box]
    drawn: list[Box]  # the boxes that the model was trained on
    done: bool  # whether those were all
    disputes: list[dict] = field(default_factory=list)


class Run:
    """``stamp`` differs for any two models whose boxes differ. ``number`` has each photo's place, by its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        if missing := [name for name in FILES if not (folder / name).is_file()]:
            if (folder / "model.pth").is_file():
                raise UserError(
                    f"{folder} has no {missing[0]}: an older mmicl made it, or it was stopped early. "
                    "Run `mmicl fit` again, with --overwrite."
                )
            raise UserError(f"{folder} is not a finished run. Give the folder that was the --out of `mmicl fit`.")
        try:
            self._read(*(json.loads((folder / name).read_bytes()) for name in FILES))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(
                f"The results in {folder} are damaged ({error!r}). Run `mmicl fit` again, with --overwrite."
            ) from None
        self.stamp = file_digest(folder / "boxes.json")[:12]

    def _read(self, report: dict, train: dict, coco: dict) -> None:
        self.classes: list[str] = train["metainfo"]["classes"]
        self.verdicts = {name: dict(report["classes"][name]) for name in self.classes}
        self.command, scores = dict(report["command"]), report.get("val") or dict(classes={})
        self.mean_ap = scores.get("AP50")  # on the photos of --val, as is each class's
        for name, verdict in self.verdicts.items():
            verdict["AP50"] = scores["classes"].get(name, {}).get("AP50")
        names, found = {each["id"]: each["name"] for each in coco["categories"]}, defaultdict(list)
        for annotation in coco["annotations"]:
            found[annotation["image_id"]].append(Box.of_coco(annotation, names))
        self.photos = [
            self._photo(image["file_name"], item, found[image["id"]])
            for image, item in zip(coco["images"], train["data_list"], strict=True)
        ]
        self.number = {photo.name: i for i, photo in enumerate(self.photos)}
        for dispute in report["disputed"]:
            self.photos[self.number[dispute["photo"]]].disputes.append(dispute)

    def _photo(self, name: str, item: dict, found: list[Box]) -> Photo:
        drawn = [Box(self.classes[each["bbox_label"]], tuple(each["bbox"])) for each in item.get("drawn", ())]
        tags, done = [self.classes[label] for label in item["tags"]], "drawn" in item and not item["partly_drawn"]
        return Photo(name, item["img_path"], item["width"], item["height"], tags, found, drawn, done)
