"""Run a trained model on images."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import overload

import numpy as np
import torch
from mmdet.structures import DetDataSample
from PIL import Image

from mmicl import SCORE_THR
from mmicl.compute import parallel_map
from mmicl.engine.loaded import LoadedModel
from mmicl.errors import UserError
from mmicl.io.clips import read_frames
from mmicl.io.images import Photo, to_bgr
from mmicl.io.photos import is_clip_name, list_photos
from mmicl.io.text import class_numbers, fold
from mmicl.models.postprocess import confident

ImageLike = str | Path | np.ndarray | Image.Image
Thresholds = float | Sequence[float]


def _pixels(image: np.ndarray | Image.Image) -> np.ndarray:
    if isinstance(image, Image.Image):
        return to_bgr(image)
    if image.dtype != np.uint8 or not image.size or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise UserError(f"An image array must be uint8, (H, W, 3) BGR or (H, W) grey, not {image.dtype} {image.shape}.")
    return np.ascontiguousarray(image) if image.ndim == 3 else np.dstack([image] * 3)


def _unfolded(sources: Iterable[ImageLike], every: float) -> Iterator[tuple[ImageLike, dict]]:
    """Each image in some images, clips and folders, with what its sample should say of a frame."""
    for source in sources:
        if not isinstance(source, str | Path):
            yield source, {}
        elif Path(source).is_dir():
            yield from _unfolded(list_photos(Path(source), clips=True).photos, every)
        elif is_clip_name(str(source)):
            for time, pixels in read_frames(Path(source), every):
                yield pixels, dict(img_path=str(source), time=time)
        else:
            yield source, {}


class Detector(LoadedModel):
    """A trained detector.

    Args:
        model: A checkpoint's path, or a name in the model zoo.
        device: By default a GPU if there is one.

    Attributes:
        classes: The names of the labels.
        thresholds: For each class, the score from which ``mmicl detect`` keeps a box.
    """

    def __init__(self, model: str | Path, *, device: str | None = None) -> None:
        super().__init__(model, "TagDetector", device)
        self.classes = list(self.meta["dataset_meta"]["classes"])
        self.thresholds = self._for_each_class(self.meta.get("thresholds", SCORE_THR))

    def _for_each_class(self, score_thr: Thresholds) -> list[float]:
        try:
            return np.broadcast_to(np.asarray(score_thr, float), len(self.classes)).tolist()
        except (TypeError, ValueError):
            raise UserError(f"Thresholds must be one score, or one for each of {len(self.classes)} classes.") from None

    def labels_of(self, tags: Iterable[str]) -> list[int]:
        """The numbers of some classes, spelt in any case."""
        number = class_numbers(self.classes)
        tags = [tags] if isinstance(tags, str) else list(tags)
        if unknown := [tag for tag in tags if fold(tag) not in number]:
            raise UserError(f"The model does not know {', '.join(unknown)}. It knows {', '.join(self.classes)}.")
        return [number[fold(tag)] for tag in tags]

    @torch.no_grad()
    def _detect(self, image: ImageLike, score_thr: list[float], labels: list[int] | None) -> DetDataSample:
        if isinstance(image, np.ndarray | Image.Image):
            view, sample = self._prepare(Photo.whole(_pixels(image)), None)
        else:
            view, sample = self._prepare(self._read(image), image)
        found = self.model.detect(view, sample, labels)
        found = confident(found, score_thr, one_of_each=labels is not None)
        return DetDataSample(metainfo=sample.metainfo, pred_instances=found.cpu())

    @overload
    def __call__(
        self, images: ImageLike, *, score_thr: Thresholds = ..., tags: Sequence[str] | None = ...
    ) -> DetDataSample: ...

    @overload
    def __call__(
        self, images: Iterable[ImageLike], *, score_thr: Thresholds = ..., tags: Sequence[str] | None = ...
    ) -> list[DetDataSample]: ...

    def __call__(
        self, images: ImageLike | Iterable[ImageLike], *, score_thr: Thresholds = 0.0, tags: Sequence[str] | None = None
    ) -> DetDataSample | list[DetDataSample]:
        """Detect in one image, or in each of several.

        Args:
            images: Paths, PIL images, or uint8 arrays in OpenCV's BGR order.
            score_thr: Weaker detections are dropped. One score, or one for each class, such as ``thresholds``.
            tags: Classes known to be in the image. Only those are detected, and each keeps its best box.

        Returns:
            Samples whose ``pred_instances`` has ``bboxes`` (x1 y1 x2 y2 in the upright image), ``scores`` and
            ``labels``, best first.
        """
        labels = None if tags is None else self.labels_of(tags)
        least = self._for_each_class(score_thr)
        if isinstance(images, ImageLike):
            return self._detect(images, least, labels)
        return list(parallel_map(lambda image: self._detect(image, least, labels), images))

    def stream(
        self,
        sources: ImageLike | Iterable[ImageLike],
        *,
        every: float = 1.0,
        score_thr: Thresholds = 0.0,
        tags: Sequence[str] | None = None,
    ) -> Iterator[DetDataSample]:
        """Detect lazily: each image is read and looked at when its sample is asked for.

        Args:
            sources: Images as for a call, folders and clips, or one of these. The iterable may be endless.
            every: Seconds between the frames of a clip that are looked at. Their samples have a ``time``.
            score_thr: As for a call.
            tags: Likewise.
        """
        if not 0 <= every < math.inf:
            raise UserError(f"`every` must be a number of seconds, or 0 for all frames, not {every}.")
        # No threads work ahead: a camera's next frame may be long in coming, or may overwrite the last one's array.
        for image, place in _unfolded([sources] if isinstance(sources, ImageLike) else sources, every):
            sample = self(image, score_thr=score_thr, tags=tags)
            sample.set_metainfo(place)
            yield sample
