"""Find photos by describing them."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from mmicl.compute import arithmetic
from mmicl.engine.loaded import LoadedModel
from mmicl.files import file_digest
from mmicl.io.images import naming_image
from mmicl.tensor_cache import TensorCache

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
            return entry["vector"].clone()  # or each would keep its file mapped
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
