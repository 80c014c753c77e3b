"""A head start for the extent cue's classifier.

From zero, it learns from the patches that happen to score highest. With few photos and small objects those are
background, which it then memorises. A search for what recurs in a class's photos, and only there, starts it on the
object instead.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor
from tqdm import tqdm

from mmicl.compute import fast_dtype
from mmicl.registry import HOOKS

from .hooks import bare_model

PHOTOS = 32  # with the class, and as many without
CANDIDATES = 4000  # patches, from a quarter of the photos with the class
START_NORM = 0.3  # large enough to decide which patches score highest at first


def recurring_direction(positives: Sequence[Tensor], negatives: Sequence[Tensor]) -> Tensor:
    """A unit vector towards the kind of patch that the positive images have and the negative ones lack.

    Each image is (n, D) unit vectors. There are at least two positives and one negative.
    """
    donors = max(1, len(positives) // 4)
    candidates = torch.cat(list(positives[:donors]))
    candidates = candidates[:: -(-len(candidates) // CANDIDATES)]

    def presence(images: Sequence[Tensor]) -> Tensor:
        return torch.stack([(candidates @ image.T).amax(1) for image in images]).float().mean(0)

    contrast = presence(positives[donors:]) - presence(negatives)
    prototype = candidates[contrast.argsort(descending=True)[:10]].mean(0)

    def nearest(images: Sequence[Tensor]) -> Tensor:
        return torch.cat([image[(image @ prototype).argsort(descending=True)[:3]] for image in images]).float().mean(0)

    return F.normalize(nearest(positives) - nearest(negatives), dim=0)


@HOOKS.register_module()
class PrototypeStartHook(Hook):
    """Starts the cue's classifier for ``classes`` at their :func:`recurring_direction`, from cached features."""

    priority = "LOW"  # after the feature cache is filled

    def __init__(self, *, classes: Sequence[int]) -> None:
        self.classes = classes

    @torch.no_grad()
    def before_train(self, runner: Runner) -> None:
        if runner.iter:
            return
        dataset, weight = runner.train_dataloader.dataset, bare_model(runner).extent_cue.classify.weight
        dataset = getattr(dataset, "dataset", dataset)  # inside a wrapper that repeats photos
        order = torch.randperm(len(dataset)).tolist()
        tags = [dataset.get_data_info(index)["tags"] for index in order]

        def patches(index: int) -> Tensor:
            tokens = dataset[index]["inputs"].maps[0][0].flatten(1).T.to(weight.device)
            return F.normalize(tokens.float(), dim=1).to(fast_dtype(weight.device.type))

        for label in tqdm(self.classes, "Searching for objects", unit="class", disable=runner.rank > 0):
            positives, negatives = (
                [index for index, each in zip(order, tags) if (label in each) == wanted][:PHOTOS]
                for wanted in (True, False)
            )
            if len(positives) > 1 and negatives:
                weight[label] = START_NORM * recurring_direction(
                    *([*map(patches, each)] for each in (positives, negatives))
                )
        broadcast(weight.data)
