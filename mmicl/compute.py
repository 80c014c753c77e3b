"""How mmicl uses the hardware."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import mmengine.device.utils
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker may hold a decoded photo of several hundred MB.
MAX_WORKERS = 4


def select_device() -> str:
    """The device that mmengine picks, except that Apple's GPU, which has never been tried, gives way to the CPU."""
    if mmengine.device.get_device() == "mps":
        mmengine.device.utils.DEVICE = "cpu"  # what the Runner reads
    return mmengine.device.get_device()


@cache
def fast_dtype(device_type: str) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device_type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device_type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def arithmetic(device_type: str) -> str:
    """Names what a frozen backbone computes with, for cache keys."""
    return f"{device_type} {fast_dtype(device_type)}"


def fast_autocast(device: torch.device) -> torch.autocast:
    """Run matrix products in :func:`fast_dtype`."""
    native = fast_dtype(device.type) == torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16 if native else None, enabled=native)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on a few threads that share out torch's own, so that decoding and grouping run beside the backbone.

    Results come in order, and only a few items are in flight at a time.
    """
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS)
    pending: deque[Future[Result]] = deque()
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)
