"""Find photos by describing them."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from mmicl.cache import TensorCache
from mmicl.compute import arithmetic
from mmicl.datasets.images import naming_image
from mmicl.errors import UserError
from mmicl.files import file_digest, write_atomically
from mmicl.tags.entries import read_text
from mmicl.tags.photos import tidy

from .batch import Batch, check_out_file
from .loaded import LoadedModel

MAX_MEGABYTES = 10  # of queries
QUERIES_AT_ONCE = 256


class Retriever(LoadedModel):
    """A trained BriVL. The dot product of a photo's vector and a text's says how well they match, from -1 to 1.

    Args:
        model: A checkpoint's path, or a name in the model zoo.
        device: By default a GPU if there is one.
    """

    def __init__(self, model: str | Path, *, device: str | None = None) -> None:
        super().__init__(model, "BriVL", device)
        recipe = dict(model=file_digest(self.path), arithmetic=arithmetic(self.model.data_preprocessor.device.type))
        self._cache = TensorCache("embeddings", recipe)

    @torch.no_grad()
    def embed_photo(self, path: str | Path) -> Tensor:
        """A unit vector. It is cached under the file's content, so no photo is embedded twice."""
        with naming_image(path):
            key = file_digest(path)
        if entry := self._cache.get(key):
            return entry["vector"]
        image, sample = self._prepare(self._read(path), path)
        vector = self.model.embed_images([image], [sample])[0].cpu()
        if file_digest(path) == key:  # or it was being written
            self._cache.put(key, dict(vector=vector))
        return vector

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """(n, L) unit vectors."""
        starts = range(0, len(texts), QUERIES_AT_ONCE)
        return torch.cat([self.model.embed_texts(texts[i : i + QUERIES_AT_ONCE]).cpu() for i in starts])


def search_photos(
    model: str, folder: Path, *, query: str | None, queries: Path | None, out: Path | None, top: int
) -> None:
    """See ``mmicl search --help``."""
    if (query is None) == (queries is None):
        raise UserError("Give either a query in quotes, or --queries FILE.")
    if out:
        check_out_file(out, [".json"], queries)
    lines = read_text(queries, MAX_MEGABYTES).splitlines() if queries else [query or ""]
    texts = list(dict.fromkeys(line.strip() for line in lines if tidy(line)))
    if not texts:
        raise UserError(f"{queries} has no queries. Write one on each line." if queries else "The query is empty.")

    batch, retriever = Batch([folder]), Retriever(model)
    # One table, filled as they come: thousands of small tensors that last would fragment the heap by gigabytes.
    names: list[str] = []
    photos = torch.empty(len(batch.names), retriever.model.towers[0].out_features)
    for name, vector in batch.run(lambda path: (batch.names[path], retriever.embed_photo(path)), "Embedding"):
        photos[len(names)] = vector
        names.append(name)
    if names:
        hits = {}
        for text, vector in zip(texts, retriever.embed_texts(list(map(tidy, texts)))):
            scores, rows = (photos[: len(names)] @ vector).topk(min(top, len(names)))
            hits[text] = [dict(image=names[i], score=round(x, 4)) for i, x in zip(rows.tolist(), scores.tolist())]
        if out:
            write_atomically(out, json.dumps(hits, ensure_ascii=False, indent=1))
        else:
            for text, found in hits.items():
                for hit in found:
                    print(*[text] * bool(queries), f"{hit['score']:.3f}", batch.root / hit["image"], sep="\t")
    batch.raise_problems()
