"""Run a frozen text encoder once for each photo's captions."""

import hashlib
import json
from collections.abc import Sequence

import torch
from mmcv.transforms import BaseTransform
from mmengine.dataset import BaseDataset
from tqdm import tqdm

from mmicl.cache import TensorCache, weights_digest
from mmicl.compute import arithmetic
from mmicl.errors import UserError
from mmicl.models import TextEncoder
from mmicl.models.brivl.sets import Sets

PHOTOS_AT_ONCE = 500


def _key(captions: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(captions).encode()).hexdigest()


class LoadCachedCaptions(BaseTransform):
    def __init__(self, cache: TensorCache) -> None:
        self.cache = cache

    def transform(self, results: dict) -> dict:
        entry = self.cache.get(_key(results["captions"]))
        if entry is None:
            raise UserError(f"The cache in {self.cache.folder} lost an entry. Run the same command again.")
        return results | dict(caption_features=Sets(**entry))


@torch.no_grad()
def use_caption_cache(encoder: TextEncoder, dataset: BaseDataset, encoder_cfg: dict) -> None:
    """Fill the cache for a data set, and make its pipeline add ``caption_features``."""
    device = encoder.fingerprint.digest.device.type
    cache = TensorCache("captions", dict(encoder_cfg, digest=weights_digest(encoder), arithmetic=arithmetic(device)))
    photos = (dataset.get_data_info(index)["captions"] for index in range(len(dataset)))
    missing = [captions for captions in photos if _key(captions) not in cache]
    for start in tqdm(range(0, len(missing), PHOTOS_AT_ONCE), "Caching captions", disable=not missing):
        chunk = missing[start : start + PHOTOS_AT_ONCE]
        members, sizes = encoder([caption for captions in chunk for caption in captions])
        by_photo = sizes.split([len(captions) for captions in chunk])
        for captions, *fields in zip(chunk, members.split([int(each.sum()) for each in by_photo]), by_photo):
            cache.put(_key(captions), Sets(*fields)._asdict())
    dataset.pipeline.transforms.insert(0, LoadCachedCaptions(cache))
