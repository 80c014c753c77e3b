"""The whole of detection as one graph: a loop that resizes and encodes each tile, the head, and a loop of Soft-NMS."""

import math
from functools import partial

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor

from mmicl.datasets import ResizeView
from mmicl.features.backbones import ViT
from mmicl.models import DenseProposer, SoftNMS, TagDetector
from mmicl.models.heads.roi_extractor import AveragePool
from mmicl.models.structures import Predictions
from mmicl.ops.boxes import clip_boxes
from mmicl.ops.soft_nms import overlap_table, take_best

from .pixels import TileTables, resized_part, sides, view_shape
from .tracing import OPSET, loop, trace

IR_VERSION = 8  # of that opset
MAX_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the head


def obstacle(model: TagDetector, resize: ResizeView | None) -> str | None:
    """Why a model cannot be exported, if it cannot."""
    if not isinstance(model.backbone, ViT):
        return "its backbone is not a plain ViT"
    if not isinstance(model.proposer, DenseProposer):
        return "its proposals come from region grouping or from files, which ONNX cannot hold"
    if not isinstance(model.roi_head.extractor.roi_layers[0], AveragePool):
        return "its RoI layer is not AveragePool"
    if not isinstance(model.postprocess.nms, SoftNMS):
        return "its NMS is not SoftNMS"
    if resize is None or len(resize.scales) > 1:
        return "its test pipeline is more than a resizing to one scale"
    if 4 * sum(each.numel() for each in model.backbone.vit.parameters()) > MAX_BYTES:
        return "its backbone is larger than the 2 GB that one ONNX file can hold"
    return None


def detection_graph(model: TagDetector, resize: ResizeView) -> onnx.ModelProto:
    """Of a float32 model on the CPU that has no :func:`obstacle`."""
    vit, nms, stride = model.backbone, model.postprocess.nms, model.backbone.stride
    # The head's example has more anchors than proposals, so that the trace holds the config's counts.
    cells = (math.isqrt(model.proposer.count) + 1) * min(step for _, step in model.proposer.bands)
    longest = max((resize.scales[0][0] + resize.divisor) // stride, cells + 1)
    tables = TileTables(longest, vit.tile or longest + 5)

    def view(image: Tensor) -> tuple[Tensor, ...]:
        grid = view_shape(image, resize) // stride
        return grid, tables.counts[grid[0]] * tables.counts[grid[1]], torch.tensor(nms.limit)

    def backbone(turn: Tensor, image: Tensor, grid: Tensor) -> Tensor:
        pixels = resized_part(image, grid.view(2) * stride, tables.pixels(grid.view(2), turn, stride))
        return vit._tile_maps(model.data_preprocessor.normalise(pixels.flip(0)), ["tokens"])["tokens"]

    def head(tiles: Tensor, grid: Tensor, image: Tensor) -> tuple[Tensor, ...]:
        maps = model._neck([tables.join(tiles, grid.view(2)).permute(2, 0, 1)[None]])
        size, photo = (grid.view(2).flip(0) * stride).float(), sides(image).flip(0).float()
        proposals, priors = model.proposer.predict(maps[0], size)
        boxes, scores = model.roi_head.predict(maps, size, proposals)
        found = Predictions(clip_boxes(boxes * (photo / size).repeat(2), photo), scores * priors[:, None])
        boxes, scores, labels = model.postprocess.candidates(found)
        return boxes, labels, scores, overlap_table(boxes, labels)

    def results(all_boxes: Tensor, all_labels: Tensor, rows: Tensor, decayed: Tensor) -> tuple[Tensor, ...]:
        kept = (decayed[:, 0] > model.postprocess.score_thr).nonzero()[:, 0]
        return all_boxes[rows[kept, 0]], decayed[kept, 0], all_labels[rows[kept, 0]]

    image, small, large = (
        torch.zeros(30, 40, 3, dtype=torch.uint8),
        torch.tensor([2, 3]),
        torch.tensor([cells, cells + 1]),
    )
    boxes, row = torch.zeros(5, 4), torch.zeros(5, dtype=torch.long)
    tiles = torch.zeros(int(tables.counts[large].prod()), *tables.sides[large].tolist(), vit.width)
    tile = trace(backbone, dict(turn=row[0], image=image, grid=small), ["tokens"], vit.vit)
    step = partial(take_best, **nms.settings)
    step_graph = trace(step, dict(left=torch.ones(5), table=overlap_table(boxes, row)), ["next", "row", "score"])
    chosen = dict(all_boxes=boxes, all_labels=row, rows=row[:, None], decayed=torch.ones(5, 1))
    candidates = ["all_boxes", "all_labels", "all_scores", "table"]
    parts = [
        trace(view, dict(image=image), ["grid", "tile_count", "limit"]).graph,
        loop(tile, "tile_count", {}, ["tiles"]),
        trace(head, dict(tiles=tiles, grid=large, image=image), candidates, model).graph,
        loop(step_graph, "limit", dict(left="all_scores"), ["rest", "rows", "decayed"]),
        trace(results, chosen, ["boxes", "scores", "labels"]).graph,
    ]
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        [node for part in parts for node in part.node],
        "mmicl",
        [value("image", TensorProto.UINT8, ["height", "width", 3])],
        [
            value("boxes", TensorProto.FLOAT, ["count", 4]),
            value("scores", TensorProto.FLOAT, ["count"]),
            value("labels", TensorProto.INT64, ["count"]),
        ],
        [weights for part in parts for weights in part.initializer],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
