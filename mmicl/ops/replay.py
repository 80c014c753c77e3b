"""On a GPU, one photo's kernels take longer to launch than to run. A CUDA graph launches them all at once."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

MAX_GRAPHS = 128  # a ViT at its usual size meets 71 shapes at most
_TURN = threading.Lock()  # graphs share their scratch memory


class Replay:
    """Calls one function of tensors, which must need no gradient and read no value on the host."""

    def __init__(self) -> None:
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, function: Callable, *tensors: Tensor, **settings: Any) -> Any:
        if not tensors[0].is_cuda:
            return function(*tensors, **settings)
        key = tensors[0].device, *((each.shape, each.dtype) for each in tensors), *settings.items()
        with _TURN, torch.cuda.device(tensors[0].device), torch.inference_mode(False), torch.no_grad():
            if key not in self._graphs:
                result = function(*tensors, **settings)  # whatever torch sets up at a first call cannot be recorded
                if len(self._graphs) < MAX_GRAPHS:
                    graph, inputs = torch.cuda.CUDAGraph(), [each.clone() for each in tensors]
                    pool = next((old[0].pool() for old in self._graphs.values() if old[1][0].device == key[0]), None)
                    with torch.cuda.graph(graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local"):
                        self._graphs[key] = graph, inputs, function(*inputs, **settings)
                return result
            graph, inputs, outputs = self._graphs[key]
            for kept, given in zip(inputs, tensors):
                kept.copy_(given)
            graph.replay()
            return tree_map(Tensor.clone, outputs)
