"""Functions of tensors as ONNX graphs, which join wherever one's output has the name of another's input."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

OPSET = 18  # the first whose Resize has antialiasing


def _constant(graph: Any, *values: int) -> Any:
    return graph.op("Constant", value_t=torch.tensor(values, dtype=torch.long))


def _topk(graph: Any, values: Any, count: Any, *_: Any) -> Any:
    """Of a vector, and never more than it has: a trace cannot see ``min(count, len(values))``."""
    count = graph.op("Reshape", count, _constant(graph, 1))
    return graph.op("TopK", values, graph.op("Min", count, graph.op("Shape", values)), outputs=2)


def _bicubic(graph: Any, maps: Any, size: Any, *_: Any) -> Any:
    """As timm resamples a ViT's position embedding."""
    leading = graph.op("Gather", graph.op("Shape", maps), _constant(graph, 0, 1))
    sizes = graph.op("Concat", leading, size, axis_i=0)
    absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
    settings = dict(mode_s="cubic", antialias_i=1, cubic_coeff_a_f=-0.5, exclude_outside_i=1)
    return graph.op("Resize", maps, absent, absent, sizes, **settings).setType(maps.type().with_sizes([None] * 4))


def _unflatten(graph: Any, values: Any, dim: Any, sizes: Any) -> Any:
    """torch's own translation leaves the example's sizes in the graph."""
    rank, shape = values.type().dim(), graph.op("Shape", values)
    dim = int(dim.node().t("value")) % rank
    before, after = (
        graph.op("Slice", shape, _constant(graph, a), _constant(graph, b)) for a, b in ((0, dim), (dim + 1, rank))
    )
    result = graph.op("Reshape", values, graph.op("Concat", before, sizes, after, axis_i=0))
    return result.setType(values.type().with_sizes([None] * graph.original_node.output().type().dim()))


TRANSLATIONS: dict[str, Callable] = {
    "aten::unflatten": _unflatten,
    "aten::topk": _topk,
    "aten::_upsample_bicubic2d_aa": _bicubic,
}


class _Call(nn.Module):
    def __init__(self, function: Callable, weights: nn.Module | None) -> None:
        super().__init__()
        self.function, self.weights = function, weights

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def trace(
    function: Callable, inputs: dict[str, Tensor], outputs: Sequence[str], weights: nn.Module | None = None
) -> onnx.ModelProto:
    """``function`` for inputs of any sizes. ``weights`` holds the parameters that it uses."""
    content, axes = io.BytesIO(), {name: list(range(value.ndim)) for name, value in inputs.items()}
    for name, translation in TRANSLATIONS.items():
        torch.onnx.register_custom_op_symbolic(name, translation, OPSET)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # of checks on shapes, which the graph can do without
            torch.onnx.export(
                _Call(function, weights).eval(),
                tuple(inputs.values()),
                content,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=outputs,
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,  # that exporter takes many times as long, and fixes every size that Python looks at
            )
    finally:
        for name in TRANSLATIONS:
            torch.onnx.unregister_custom_op_symbolic(name, OPSET)
    model = onnx.load_from_string(content.getvalue())
    prefix = f"{outputs[0]}/"
    onnx.compose.add_prefix_graph(model.graph, prefix, rename_inputs=False, rename_outputs=False, inplace=True)
    return model


def loop(body: onnx.ModelProto, times: str, carried: dict[str, str], outputs: Sequence[str]) -> onnx.GraphProto:
    """Run ``body`` so many ``times``. It may read its ``turn``, and any value from outside.

    Args:
        body: Its first outputs are the next values of what is carried. The others are stacked.
        times: The name of a scalar.
        carried: For each such input of the body, the name of its first value.
        outputs: Names for the last values of what is carried, and for the stacks.
    """
    graph, scalar = body.graph, helper.make_tensor_value_info
    going = scalar("going", TensorProto.BOOL, [])
    inputs = [scalar("turn", TensorProto.INT64, []), going, *(each for each in graph.input if each.name in carried)]
    results = [scalar(each.name, each.type.tensor_type.elem_type, None) for each in graph.output]
    inner = helper.make_graph(graph.node, outputs[0], inputs, [going, *results], graph.initializer)
    node = helper.make_node("Loop", [times, "", *carried.values()], outputs, body=inner)
    return helper.make_graph([node], outputs[0], [], [])
