"""Where objects begin and end, on a ViT.

Any patch of a ViT names the class of its object, so WSDDN has no reason to prefer the whole to a part. This source
draws each tag's region from a patch classifier instead.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.compute import fast_dtype, parallel_map
from mmicl.features import Features
from mmicl.ops.attention import attend
from mmicl.registry import TASK_UTILS

from .classifier import tag_loss, top_mean, train_classifier, training_order
from .records import Seeds, TaggedFeatures
from .regions import region_seeds, unit_range

FOREGROUND_PHOTOS = 200  # enough for one linear map


@TASK_UTILS.register_module()
class ExtentCue:
    """Two linear maps of the tokens: a classifier, and a foreground score. It takes on every class.

    Args:
        top_share: An image's logit is the mean of this share of its patches' logits, the highest.
        training: The classifier's ``lr`` and ``weight_decay``, and the settings of :func:`training_order`. The rate is
            for the least number of photos, and shrinks with the root of any more.
        smoothing: Temperature of the softmax over the tokens' cosines, by which the maps are smoothed.
        foreground: Its ``weight``, and the ``ridge`` of its regression. All classes share the score, so it holds back
            context that comes with one tag, such as water or rails.
        regions: Settings of :func:`region_seeds`.
        without_negatives: For classes that are absent from less than a ``share`` of the photos, whose outermost
            patches then serve as negatives: their own ``top_share``, an L2 ``penalty``, and the ``lr`` and
            ``batch_size`` to train with if there is any such class.
    """

    def __init__(
        self,
        *,
        top_share: float,
        training: dict,
        smoothing: float,
        foreground: dict,
        regions: dict,
        without_negatives: dict,
    ) -> None:
        self.top_share = top_share
        self.training = training
        self.smoothing = smoothing
        self.foreground = foreground
        self.regions = regions
        self.without_negatives = without_negatives

    def learn(self, photos: TaggedFeatures) -> Tensor:
        self.classify = self._train_classifier(photos)
        self.things = self._fit_foreground(photos)
        return torch.ones(photos.present.shape[1], dtype=torch.bool)

    def _train_classifier(self, photos: TaggedFeatures) -> nn.Linear:
        special, num_classes = self.without_negatives, photos.present.shape[1]
        ubiquitous = (photos.absent.sum(0) < special["share"] * len(photos)).nonzero()[:, 0].tolist()
        layer = nn.Linear(photos.features(0).levels[0].shape[1], num_classes, device=photos.store.device)

        def loss(index: int) -> Tensor:
            logits = layer(photos.features(index).cells("tokens").float())
            image_logits, extra = top_mean(logits, self.top_share), 0
            if ubiquitous:
                own = logits[..., ubiquitous]
                image_logits[ubiquitous] = top_mean(own, special["top_share"])
                rim = torch.cat([own[0], own[-1], own[:, 0], own[:, -1]]).mean(0)
                extra = F.softplus(rim).sum() + special["penalty"] * layer.weight[ubiquitous].square().sum()
            return tag_loss(image_logits, photos.present[index], photos.absent[index]) + extra / num_classes

        order = training_order(photos.present, epochs=self.training["epochs"], limits=self.training["limits"])
        steps = dict(lr=special["lr"], batch_size=special["batch_size"]) if ubiquitous else dict(lr=self.training["lr"])
        steps["lr"] *= (self.training["limits"][0] / len(order)) ** 0.5
        return train_classifier(layer, loss, order, weight_decay=self.training["weight_decay"], **steps)

    def _smoothed(self, tokens: Tensor, maps: Tensor) -> Tensor:
        """(n, k) values of (n, D) tokens, each averaged over the tokens that are like it."""
        unit = F.normalize(tokens, dim=1)[None].to(fast_dtype(tokens.device.type))
        centre = maps.mean(0)  # so that low precision is spent on the differences between patches
        return attend(unit, unit, (maps - centre)[None].to(unit.dtype), scale=1 / self.smoothing).float() + centre

    def _fit_foreground(self, photos: TaggedFeatures) -> Tensor:
        """(D + 1,) weights and bias, by ridge regression on which patches are clearly some tag's."""

        def moments(index: int) -> Tensor:
            tokens = photos.features(index).cells("tokens").flatten(0, 1).float()
            classes = unit_range(self._smoothed(tokens, self.classify(tokens)[:, photos.present[index]]))
            claimed = classes.amax(1, keepdim=True) > self.regions["region_thr"]
            inputs = F.pad(tokens, (0, 1), value=1)
            return inputs.T @ torch.cat([inputs, claimed], 1) / len(tokens)

        tagged = photos.present.any(1).nonzero()[:, 0]
        sample = tagged[torch.randperm(len(tagged))[:FOREGROUND_PHOTOS]].tolist()
        total, width = torch.zeros((), device=photos.store.device), self.classify.in_features + 1
        total = sum(parallel_map(moments, sample), total.expand(width, width + 1)) / max(len(sample), 1)
        ridge = self.foreground["ridge"] * torch.eye(width, device=total.device)
        return torch.linalg.solve(total[:, :-1] + ridge, total[:, -1])

    def __call__(self, features: Features, tags: Tensor) -> Seeds:
        tokens = features.cells("tokens").flatten(0, 1).float()
        things = tokens @ self.things[:-1, None] + self.things[-1]
        smoothed = self._smoothed(tokens, torch.cat([self.classify(tokens)[:, tags], things], 1))
        classes, things = unit_range(smoothed[:, :-1]), smoothed[:, -1:].clamp(0, 0.7)
        strongest = classes == classes.amax(1, keepdim=True)
        strength = unit_range(classes + self.foreground["weight"] * things) * strongest
        return region_seeds(features, strength, tags, **self.regions)
