"""The order in which training sees the photos."""

from collections.abc import Iterator

import numpy as np
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from mmicl.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class RoundSampler(Sampler):
    """Cuts an endless series of shuffled passes into epochs of one length, whatever the size of the data set.

    Args:
        photos: In an epoch, over all ranks.

    Attributes:
        odds: If set, how often each photo is seen beside the others.
    """

    odds: np.ndarray | None = None

    def __init__(self, *, dataset: list, photos: int, seed: int | None = None) -> None:
        self.dataset, self.photos, self.seed, self.epoch = dataset, photos, seed or 0, 0
        self.rank, self.world_size = get_dist_info()

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.photos // self.world_size

    def __iter__(self) -> Iterator[int]:
        if self.odds is not None:
            rng, ends = np.random.default_rng([self.seed, self.epoch]), self.odds.cumsum() / self.odds.sum()
            order = ends.searchsorted((rng.permutation(self.photos) + rng.random()) / self.photos, "right")
            return iter(order[self.rank :: self.world_size][: len(self)].tolist())
        count = len(self.dataset)
        first, start = divmod(self.epoch * self.photos, count)
        passes = range(first, first + (start + self.photos) // count + 1)
        order = np.concatenate([np.random.default_rng([self.seed, each]).permutation(count) for each in passes])
        return iter(order[start + self.rank :: self.world_size][: len(self)].tolist())
