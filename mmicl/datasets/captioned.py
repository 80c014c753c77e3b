"""Photos with captions."""

from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from mmicl.errors import UserError, bullet_list
from mmicl.io.tags import PhotoFolder
from mmicl.io.tags.captions import MAX_MEGABYTES, read_captions
from mmicl.io.text import read_text
from mmicl.registry import DATASETS


@DATASETS.register_module()
class CaptionDataset(BaseDataset):
    """Each item is a photo with all of its ``captions``.

    Args:
        ann_file: COCO's captions JSON, Flickr's token file, or a CSV or TSV of ``image,caption``.
        data_prefix: ``img_path`` is the folder of photos.
        split_file: A list of the photos to take, one a line, if not all. Like the others, under ``data_root``.
    """

    def __init__(self, *, split_file: str | None = None, **kwargs: Any) -> None:
        self.split_file = split_file
        super().__init__(**kwargs)

    def load_data_list(self) -> list[dict]:
        photos = PhotoFolder(Path(self.data_prefix["img_path"]))
        read = read_captions(photos, Path(self.ann_file))
        chosen, problems = list(read.captions), read.problems
        if self.split_file:
            lines = read_text(Path(self.data_root or "", self.split_file), MAX_MEGABYTES).splitlines()
            found, problems = photos.resolve(line for line in lines if line.strip())
            problems += [f"{name}: it has no caption" for name, photo in found.items() if photo not in read.captions]
            chosen = list(dict.fromkeys(found.values()))
        if problems or not chosen:
            raise UserError(f"Cannot use {self.split_file or self.ann_file}:{bullet_list(problems or ['no captions'])}")
        print_log(f"{len(chosen)} of the {len(photos.photos)} photos in {photos.root} are used", "current")
        return [dict(img_id=i, img_path=str(photo), captions=read.captions[photo]) for i, photo in enumerate(chosen)]
