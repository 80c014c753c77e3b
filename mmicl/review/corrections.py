"""``corrections.json``: what the user changed, as a COCO file that ``mmicl fit --boxes`` takes."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmicl.errors import UserError
from mmicl.files import write_atomically

from .run import Box, Photo

CORRECTIONS = "corrections.json"


@dataclass(frozen=True)
class Edit:
    """All that the user has said of one photo."""

    boxes: list[Box] = field(default_factory=list)
    done: bool = False  # whether these are all its objects, so that their classes are its tags
    tags: list[str] | None = None  # in place of the run's
    rejected: list[Box] = field(default_factory=list)  # the model's boxes that are no longer offered
    settled: list[str] = field(default_factory=list)  # the classes whose dispute has been answered

    @classmethod
    def of_json(cls, content: dict, photo: Photo, classes: Container[str]) -> "Edit":
        """From what the page sent, which is ``asdict`` of an edit."""

        def known(tag: str) -> str:
            if tag not in classes:
                raise UserError(f"There is no class {tag!r}.")
            return tag

        def drawn(tag: str, corners: Sequence[float], score: None, crowd: bool) -> Box:
            sides = (photo.width, photo.height) * 2
            x1, y1, x2, y2 = (round(min(max(float(x), 0), side), 2) for x, side in zip(corners, sides, strict=True))
            if not (x1 < x2 and y1 < y2):
                raise UserError(f"The box {corners} covers nothing of {photo.name}.")
            return Box(known(tag), (x1, y1, x2, y2), crowd=bool(crowd))

        try:
            boxes, done = [drawn(*each) for each in content["boxes"]], content["done"] is True
            tags = None if done or content["tags"] is None else sorted(set(map(known, content["tags"])))
            rejected = [Box(str(tag), tuple(map(float, corners))) for tag, corners, *_ in content["rejected"]]
            return cls(boxes, done, tags, rejected, list(map(str, content["settled"])))
        except (LookupError, TypeError, ValueError):
            raise UserError("This is not an edit of a photo.") from None


class Corrections:
    """The file's edits by photo's name. Those of photos or classes that the run no longer has are kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._edits: dict[str, Edit] = {}
        self._sizes: dict[str, dict] = {}
        self._version: tuple | None = None

    def _on_disk(self) -> tuple | None:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def edits(self) -> dict[str, Edit]:
        """As the file has them now: another program may have changed it."""
        if (version := self._on_disk()) != self._version:
            try:
                self._edits, self._sizes = self._read() if version else ({}, {})
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise UserError(f"{self.path} is not a whole COCO file ({error!r}). Mend it or move it.") from None
            self._version = version
        return self._edits

    def _read(self) -> tuple[dict[str, Edit], dict[str, dict]]:
        coco, boxes = json.loads(self.path.read_bytes()), defaultdict(list)
        names, edits, sizes = {each["id"]: each["name"] for each in coco["categories"]}, {}, {}
        for annotation in coco["annotations"]:
            boxes[annotation["image_id"]].append(Box.of_coco(annotation, names)._replace(score=None))
        for image in coco["images"]:
            name, done = image["file_name"], not image.get("partly_done")
            rejected = [Box(tag, tuple(corners)) for tag, corners in image.get("rejected", ())]
            edits[name] = Edit(boxes[image["id"]], done, image.get("tags"), rejected, image.get("settled", []))
            sizes[name] = {side: image[side] for side in ("width", "height") if side in image}
        return edits, sizes

    def classes(self) -> set[str]:
        return {tag for edit in self.edits().values() for tag in (*(edit.tags or ()), *(box.tag for box in edit.boxes))}

    def save(self, photo: Photo, edit: Edit | None, classes: Sequence[str]) -> None:
        """Write the file with this edit of a photo, or with none. Nothing changes if that fails."""
        edits = {name: each for name, each in (self.edits() | {photo.name: edit}).items() if each}
        self._sizes[photo.name] = dict(width=photo.width, height=photo.height)
        ids, images = {name: i for i, name in enumerate(classes, 1)}, []
        annotations: list[dict] = []
        for image_id, (name, each) in enumerate(edits.items(), 1):
            notes = dict(rejected=[box[:2] for box in each.rejected], settled=each.settled)
            image = dict(id=image_id, file_name=name, **self._sizes[name], partly_done=not each.done)
            image |= {key: value for key, value in notes.items() if value}
            images.append(image if each.tags is None else image | dict(tags=each.tags))
            for tag, (x1, y1, x2, y2), _, crowd in each.boxes:
                bbox = [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)]
                annotations.append(
                    dict(id=len(annotations) + 1, image_id=image_id, category_id=ids[tag], bbox=bbox)
                    | dict(area=round(bbox[2] * bbox[3], 2), iscrowd=int(crowd))
                )
        categories = [dict(id=i, name=name) for name, i in ids.items()]
        info = dict(description="Corrections made in mmicl review")
        content = dict(info=info, images=images, categories=categories, annotations=annotations)
        write_atomically(self.path, json.dumps(content))
        self._edits, self._version = edits, self._on_disk()
