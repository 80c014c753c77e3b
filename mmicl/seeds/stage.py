"""Find the seeds of a whole data set once, and keep them."""

import inspect
import uuid
from collections.abc import Sequence
from pathlib import Path

import torch
from mmengine.logging import print_log
from torch import Tensor

from mmicl.compute import progress
from mmicl.features import Preparation, PreparedTransform
from mmicl.features.photo_cache import PhotoCache
from mmicl.files import file_digest
from mmicl.registry import TASK_UTILS, TRANSFORMS
from mmicl.tensor_cache import TensorCache

from .records import Seeds, SeedSource, TaggedFeatures


def _marks(infos: Sequence[dict], key: str, num_classes: int) -> Tensor:
    marks = torch.zeros(len(infos), num_classes, dtype=torch.bool)
    for row, info in zip(marks.numpy(), infos):
        row[info.get(key, [])] = True
    return marks


class _Finder:
    """The sources, once they have learnt from a set."""

    def __init__(self, sources: Sequence[dict], photos: TaggedFeatures) -> None:
        self.photos = photos
        self.sources: list[tuple[SeedSource, Tensor]] = []
        left = torch.ones(photos.present.shape[1], dtype=torch.bool)
        for cfg in progress(sources, "Studying the photos", len(sources), unit="source"):
            source = TASK_UTILS.build(cfg)
            with torch.random.fork_rng([]):  # the same seeds whatever the run's random seed
                torch.default_generator.manual_seed(0)
                classes = source.learn(photos).cpu() & left
            print_log(f"{cfg['type']} finds the seeds of the classes {classes.nonzero()[:, 0].tolist()}", "current")
            self.sources.append((source, classes))
            left = left & ~classes

    @torch.no_grad()
    def __call__(self, index: int) -> Seeds:
        features = self.photos.features(index, aids=True)
        parts = [Seeds.none(features)]
        for number, (source, classes) in enumerate(self.sources):
            if len(tags := (self.photos.present[index] & classes).nonzero()[:, 0]):
                found = source(features, tags)
                parts.append(found._replace(source=torch.full_like(found.labels, number)))
        return Seeds.join(parts)


@TRANSFORMS.register_module()
class LoadSeeds(PreparedTransform):
    """Adds a photo's ``seeds``. They are cached under the features, the tags and the sources, and not under the heads.

    Args:
        sources: Configs of :class:`SeedSource`. A class's seeds come from the first that takes it on.
    """

    def __init__(self, *, sources: Sequence[dict]) -> None:
        self.sources = sources
        self.replaced: dict[str, tuple[Tensor, Tensor, Tensor]] = {}  # boxes, labels and weights that overrule them

    def prepare(self, preparation: Preparation) -> None:
        store, infos = preparation.store(self), preparation.infos
        present, unknown = (_marks(infos, key, preparation.model.num_classes) for key in ("tags", "unknown"))
        paths = [info["img_path"] for info in infos]
        keys = [
            TensorCache.key([store.cache.keys[info["img_path"]], info["tags"], info.get("unknown")]) for info in infos
        ]
        code = list(map(code_digest, self.sources))
        recipe = dict(
            features=store.cache.recipe,
            sources=self.sources,
            code=code,
            photos=TensorCache.key(keys),
            classes=present.shape[1],
        )
        self.cache = PhotoCache("seeds", recipe, dict(zip(paths, keys)))
        missing, index = self.cache.missing(), {path: i for i, path in enumerate(paths)}
        self.photos = TaggedFeatures(store, paths, present, ~(present | unknown))
        find = _Finder(self.sources if missing else (), self.photos)
        self.cache.fill(lambda path: find(index[path])._asdict(), missing)
        preparation.seeds = self.load

    def found(self, path: str) -> Seeds:
        """What the sources found."""
        return Seeds(**self.cache.load(path))

    def load(self, path: str) -> Seeds:
        if path not in self.replaced:
            return self.found(path)
        boxes, labels, weights = self.replaced[path]
        return Seeds.of_boxes(self.photos.store.load(path), boxes, labels)._replace(weights=weights)

    def transform(self, results: dict) -> dict:
        return results | dict(seeds=self.load(results["img_path"]))


def code_digest(source: dict) -> str:
    """Of the code that defines a source's type, so that whoever works on it never gets its earlier seeds."""
    try:
        file = Path(inspect.getfile(TASK_UTILS.get(source["type"])))  # type: ignore[arg-type]
        ours = file.parent == Path(__file__).parent
        return TensorCache.key(list(map(file_digest, sorted(file.parent.glob("*.py")) if ours else [file])))
    except (OSError, TypeError):  # defined in a notebook
        return uuid.uuid4().hex
