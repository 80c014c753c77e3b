"""From a map of where a class is to the box of each of its instances."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mmicl.features import Features

from .instances import split_instances
from .outline import snapped_box
from .records import Seeds

MAX_SPLIT = 2500  # cells of a region; splitting takes the square of their number
MAX_INSTANCES = 100


def unit_range(maps: Tensor) -> Tensor:
    """Each column stretched to run from 0 to 1."""
    maps = maps - maps.amin(0)
    return maps / maps.amax(0).clamp(min=1e-6)


def instance_masks(
    strength: Tensor, keys: Tensor, *, temperature: float, max_cut: float, min_share: float
) -> list[np.ndarray]:
    """Split a region into instances, and give the (H, W) mask of each. Runs on the CPU.

    Args:
        strength: (H, W), positive inside the region and 0 outside.
        keys: (H, W, D) unit vectors, alike within an instance.
        temperature: Two cells' affinity is exp((cosine - 1) / temperature).
        max_cut: See :func:`split_instances`.
        min_share: An instance with less than this share of the strongest one's total strength is dropped.
    """
    weights = strength.numpy()
    inside = weights > 0
    if not inside.any():
        return []
    if inside.sum() > MAX_SPLIT or weights.size > 2 * MAX_SPLIT:  # far apart, or in other tiles, keys mean little
        groups = ndimage.label(inside, np.ones((3, 3)))[0] - 1
    else:
        keys = keys[strength > 0].float()
        affinity = (keys @ keys.T).sub_(1).div_(temperature).exp_()
        groups = np.full(weights.shape, -1)
        groups[inside] = split_instances(affinity.numpy(), max_cut)
    totals = np.bincount(groups[inside], weights[inside])
    strongest = np.argsort(-totals, kind="stable")[:MAX_INSTANCES]
    return [groups == group for group in strongest if totals[group] >= min_share * totals.max()]


def region_seeds(
    features: Features, strength: Tensor, tags: Tensor, *, region_thr: float, instances: dict, outline: dict
) -> Seeds:
    """A seed for each instance of each tag.

    Args:
        strength: (H * W, T), from 0 to 1.
        region_thr: Where it is cut.
        instances: Settings of :func:`instance_masks`.
        outline: Settings of :func:`snapped_box`.
    """
    keys, colours = features.cells("keys").cpu(), features.maps["colours"][0].float().contiguous().cpu().numpy()
    strength = strength * (strength >= (0.9 * strength.amax(0)).clamp(max=region_thr))
    masks = [instance_masks(each.view(keys.shape[:2]), keys, **instances) for each in strength.T.cpu()]
    stacked = np.array([mask for each in masks for mask in each], bool).reshape(-1, *keys.shape[:2])
    boxes = torch.tensor([snapped_box(mask, colours, **outline) for mask in stacked]).view(-1, 4)
    labels = tags.repeat_interleave(torch.tensor(list(map(len, masks))))
    return Seeds.of(features.view.to_photo(boxes * features.stride("colours")), labels, torch.from_numpy(stacked))
