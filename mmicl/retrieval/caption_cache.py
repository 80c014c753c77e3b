"""Run a frozen text encoder once for each photo's captions."""

import hashlib
import json
from collections.abc import Sequence

import torch

from mmicl.cache import make_room
from mmicl.compute import arithmetic, progress
from mmicl.errors import UserError
from mmicl.features import Preparation, PreparedTransform
from mmicl.registry import TRANSFORMS
from mmicl.tensor_cache import TensorCache, weights_digest

from .sets import Sets

PHOTOS_AT_ONCE = 500


def _key(captions: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(captions).encode()).hexdigest()


@TRANSFORMS.register_module()
class LoadCaptionFeatures(PreparedTransform):
    """Adds ``caption_features``, if the model's text encoder is frozen."""

    cache: TensorCache | None = None

    @torch.no_grad()
    def prepare(self, preparation: Preparation) -> None:
        encoder = preparation.model.text_encoder
        if not encoder.frozen:
            return
        recipe = dict(layers=encoder.layers, max_tokens=encoder.max_tokens, weights=weights_digest(encoder))
        self.cache = TensorCache(
            "captions", dict(recipe, arithmetic=arithmetic(encoder.fingerprint.digest.device.type))
        )
        missing = [info["captions"] for info in preparation.infos if _key(info["captions"]) not in self.cache]
        if missing:
            make_room(0)
        starts = range(0, len(missing), PHOTOS_AT_ONCE)
        for start in progress(starts, "Caching captions", len(starts), unit="batch"):
            chunk = missing[start : start + PHOTOS_AT_ONCE]
            members, sizes = encoder([caption for captions in chunk for caption in captions])
            by_photo = sizes.split([len(captions) for captions in chunk])
            for captions, *fields in zip(chunk, members.split([int(each.sum()) for each in by_photo]), by_photo):
                self.cache.put(_key(captions), Sets(*fields)._asdict())

    def transform(self, results: dict) -> dict:
        if self.cache is None:
            return results
        entry = self.cache.get(_key(results["captions"]))
        if entry is None:
            raise UserError(f"The cache in {self.cache.folder} lost an entry. Run the same command again.")
        return results | dict(caption_features=Sets(**entry))
