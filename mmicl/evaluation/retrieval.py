"""Recall of image-text retrieval, in both directions."""

from collections.abc import Sequence

import torch
from mmengine.evaluator import BaseMetric
from torch import Tensor

from mmicl.registry import METRICS

TOPS = (1, 5, 10)
CHUNK = 1024  # queries at a time


def best_ranks(queries: Tensor, query_ids: Tensor, keys: Tensor, key_ids: Tensor) -> Tensor:
    """For each query, how many keys with another id score at least as high as the best with its own."""
    ranks = []
    for vectors, ids in zip(queries.split(CHUNK), query_ids.split(CHUNK)):
        scores, own = vectors @ keys.T, ids[:, None] == key_ids
        ranks.append((~(scores < scores.masked_fill(~own, -torch.inf).amax(1, keepdim=True)) & ~own).sum(1))
    return torch.cat(ranks)


@METRICS.register_module()
class RetrievalMetric(BaseMetric):
    """R@1, 5 and 10, from 0 to 1. An image's query counts as answered by any one of its captions; a tie is a miss."""

    default_prefix = "retrieval"

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        self.results += [(sample["image_vector"].cpu(), sample["caption_vectors"].cpu()) for sample in data_samples]

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        images, captions = zip(*results)
        by_image = torch.stack(images), torch.arange(len(images))
        by_caption = torch.cat(captions), torch.repeat_interleave(torch.tensor(list(map(len, captions))))
        ranks = dict(i2t=best_ranks(*by_image, *by_caption), t2i=best_ranks(*by_caption, *by_image))
        return {f"{name}_R@{top}": (ranks[name] < top).float().mean().item() for name in ranks for top in TOPS}
