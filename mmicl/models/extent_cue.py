"""Where objects begin and end, for heads on a ViT.

Any patch of a ViT names the class of its object, so WSDDN has no reason to prefer the whole to a part. This cue
draws each tag's region from a patch classifier instead, and its boxes teach the first refinement head.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmicl.ops.attention import attend
from mmicl.proposals.instances import split_instances
from mmicl.proposals.outline import snapped_box
from mmicl.registry import MODELS

from .losses import multi_hot
from .structures import MinedBoxes


def _unit_range(maps: Tensor) -> Tensor:
    """Each column stretched to run from 0 to 1."""
    maps = maps - maps.amin(0)
    return maps / maps.amax(0).clamp(min=1e-6)


def top_mean(logits: Tensor, share: float) -> Tensor:
    """For each class of (..., C) logits, the mean of this share of them, the highest."""
    logits = logits.flatten(0, -2).T
    return logits.topk(max(1, round(share * logits.shape[1])), sorted=False).values.mean(1)


def instance_masks(
    strength: Tensor, keys: Tensor, *, temperature: float, max_cut: float, min_share: float
) -> list[np.ndarray]:
    """Split a region into instances, and give the (H, W) mask of each. Runs on the CPU.

    Args:
        strength: (H, W), positive inside the region and 0 outside.
        keys: (H * W, D) unit vectors, alike within an instance.
        temperature: Two cells' affinity is exp((cosine - 1) / temperature).
        max_cut: See :func:`split_instances`.
        min_share: An instance with less than this share of the strongest one's total strength is dropped.
    """
    weights = strength.numpy()
    inside = weights > 0
    with torch.autocast(keys.device.type, enabled=False):
        keys = keys[strength.flatten() > 0].float()
        affinity = (keys @ keys.T).sub_(1).div_(temperature).exp_()
    groups = np.full(weights.shape, -1)
    groups[inside] = split_instances(affinity.numpy(), max_cut)
    totals = np.bincount(groups[inside], weights[inside])
    return [groups == group for group in totals.nonzero()[0] if totals[group] >= min_share * totals.max()]


@MODELS.register_module()
class ExtentCue(nn.Module):
    """Two linear maps of the backbone's tokens, trained along with the heads: a classifier and a foreground score.

    Args:
        top_share: An image's logit is the mean of this share of its patches' logits, the highest.
        smoothing: Temperature of the softmax over the tokens' cosines, by which the maps are smoothed.
        foreground_weight: Of the foreground score. All classes share it, so it holds back context that comes with
            one tag, such as water or rails.
        region_thr: Where a class's map, scaled from 0 to 1, is cut.
        instances: Settings of :func:`instance_masks`.
        outline: Settings of :func:`snapped_box`.
        ubiquitous: Classes that nearly every image has. For lack of images without them, the outermost patches of
            each image serve as their negatives.
        without_negatives: For those classes: their own ``top_share``, and an L2 ``penalty`` on their weights.
        prototype_thr: ``region_thr`` for a class that ``SmallObjectHook`` gave a prototype. Its map is the likeness to
            that, and is not smoothed, which would wash a few patches out.
    """

    prototypes: Tensor  # (C, D), zero for most classes

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        top_share: float,
        smoothing: float,
        foreground_weight: float,
        region_thr: float,
        instances: dict,
        outline: dict,
        without_negatives: dict,
        prototype_thr: float,
        ubiquitous: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.top_share = top_share
        self.smoothing = smoothing
        self.foreground_weight = foreground_weight
        self.region_thr = region_thr
        self.instances = instances
        self.outline = outline
        self.ubiquitous = list(ubiquitous)
        self.without_negatives = without_negatives
        self.prototype_thr = prototype_thr
        self.register_buffer("prototypes", torch.zeros(num_classes, in_channels))
        self.classify = nn.Linear(in_channels, num_classes)
        self.foreground = nn.Linear(in_channels, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        nn.init.constant_(self.classify.bias, -np.log(num_classes))

    def _tag_loss(self, logits: Tensor, tags: Tensor, unknown: Tensor | None) -> Tensor:
        """From the (H, W, C) logits of the patches."""
        image_logits, extra = top_mean(logits, self.top_share), logits.new_zeros(())
        if classes := self.ubiquitous:
            own = logits[..., classes]
            image_logits[classes] = top_mean(own, self.without_negatives["top_share"])
            rim = torch.cat([own[0], own[-1], own[:, 0], own[:, -1]]).mean(0)
            extra = (
                F.softplus(rim).sum() + self.without_negatives["penalty"] * self.classify.weight[classes].square().sum()
            )
        present = multi_hot(tags, len(image_logits))
        known = None if unknown is None else 1 - multi_hot(unknown, len(present))
        return F.binary_cross_entropy_with_logits(image_logits, present, known) + extra / len(present)

    @torch.no_grad()
    def _regions(self, tokens: Tensor, logits: Tensor, foreground: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """Each tag's strength in the patches of its region, (H * W, T), and which patches are clearly some tag's."""
        unit = F.normalize(tokens, dim=1)[None]
        # Centred, so that low precision is spent on the differences between patches.
        rough = torch.cat([logits - logits.mean(0), foreground], 1).to(unit.dtype)
        smoothed = attend(unit, unit, rough[None], scale=1 / self.smoothing).float()
        classes, things = _unit_range(smoothed[:, :-1]), smoothed[:, -1:].clamp(0, 0.7)
        small = prototypes.any(1)
        if small.any():
            classes = classes.where(~small, _unit_range((tokens @ prototypes.T).float()))
        best = classes.amax(1, keepdim=True)
        strength = _unit_range(classes + self.foreground_weight * things * ~small) * (classes == best)
        threshold = torch.where(small, self.prototype_thr, self.region_thr).minimum(0.9 * strength.amax(0))
        return strength * (strength >= threshold), best > self.region_thr

    def forward(
        self, maps: Sequence[Tensor], tags: Tensor, shape: Sequence[int], unknown: Tensor | None = None
    ) -> tuple[dict, MinedBoxes, Tensor]:
        """The cue's own losses, boxes for the tags in an image of this height and width, and their (n, H, W) masks."""
        rows, columns = maps[0].shape[2:]
        tokens, keys = (values[0].flatten(1).T for values in maps[:2])
        tokens = tokens if torch.is_autocast_enabled(tokens.device.type) else tokens.float()
        logits, foreground = self.classify(tokens).float(), self.foreground(tokens).float()
        loss_tags = self._tag_loss(logits.unflatten(0, (rows, columns)), tags, unknown)
        if not len(tags):
            losses = dict(loss_cue=loss_tags, loss_foreground=0 * foreground.sum())
            return (
                losses,
                MinedBoxes(logits.new_empty(0, 4), tags, logits.new_empty(0)),
                tags.new_empty(0, rows, columns),
            )

        strength, claimed = self._regions(tokens, logits[:, tags], foreground, self.prototypes[tags])
        keys = keys.cpu()
        masks = [instance_masks(each.view(rows, columns), keys, **self.instances) for each in strength.T.cpu()]
        labels = torch.cat([tag.expand(len(each)) for tag, each in zip(tags, masks)])
        stacked = np.array([mask for each in masks for mask in each], bool).reshape(-1, rows, columns)
        colours = maps[2][0].float().contiguous().cpu().numpy()
        boxes = logits.new_tensor([snapped_box(mask, colours, **self.outline) for mask in stacked]).view(-1, 4)
        stride = logits.new_tensor([shape[1] / colours.shape[2], shape[0] / colours.shape[1]] * 2)
        losses = dict(loss_cue=loss_tags, loss_foreground=F.mse_loss(foreground, claimed.float()))
        seeds = MinedBoxes(boxes * stride, labels, logits.new_ones(len(labels)))
        return losses, seeds, torch.from_numpy(stacked).to(logits.device)
