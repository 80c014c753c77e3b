"""On a plain ground, a ViT's maps spread a tiny object over several cells. Its colours tell how large it is."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mmicl.features import Features
from mmicl.ops.boxes import areas


def without_halos(features: Features, boxes: Tensor, spread: float) -> Tensor:
    """(n, 4) boxes in cells, each cut to its pixels that differ by ``spread`` from the colour around it, if any do."""
    colours = features.cells("colours").float().cpu().numpy()
    cell, trimmed = round(features.stride("tokens") / features.stride("colours")), boxes.clone()
    for box, (left, top, right, bottom) in zip(trimmed, (cell * boxes).round().long().tolist()):
        wider = colours[max(top - cell, 0) : bottom + cell, max(left - cell, 0) : right + cell]
        ground = np.median(np.concatenate([wider[0], wider[-1], wider[:, 0], wider[:, -1]]), 0)
        places = np.argwhere(np.linalg.norm(colours[top:bottom, left:right] - ground, axis=2) > spread)[:, ::-1]
        if len(places):
            box[:] = torch.tensor([*places.min(0), *places.max(0) + 1]).add(torch.tensor([left, top] * 2)) / cell
    return trimmed


def solid_side(features: Features, masks: np.ndarray, spread: float) -> float:
    """How many cells long the thing is in the connected piece that holds a typical cell of (n, H, W) masks.

    A seed's box may be far longer, since like objects that are far apart may share one mask.
    """
    pieces, _ = ndimage.label(masks, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))
    owners = pieces[masks]
    typical = owners[np.argsort(np.bincount(owners)[owners], kind="stable")[len(owners) // 2]]
    _, rows, columns = ndimage.find_objects(pieces)[typical - 1]
    box = torch.tensor([[columns.start, rows.start, columns.stop, rows.stop]]).float()
    return float(areas(without_halos(features, box, spread)).sqrt())
