"""How mmicl uses the hardware."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TypeVar

import mmengine.device.utils
import torch
from tqdm import tqdm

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
def has_onednn(device_type: str) -> bool:
    """Whether this is an x86 CPU for which torch has oneDNN's kernels."""
    vectors = torch.backends.cpu.get_cpu_capability()
    return device_type == "cpu" and torch.backends.mkldnn.is_available() and vectors in ("AVX2", "AVX512")


@cache
def fast_dtype(device_type: str) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device_type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # oneDNN's own answer counts emulation in, but heeds ONEDNN_MAX_CPU_ISA.
        native = (
            has_onednn(device_type)
            and torch.cpu._is_avx512_bf16_supported()
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
    return torch.bfloat16 if native else torch.float32


def arithmetic(device_type: str) -> str:
    """Names what a frozen backbone computes with, for cache keys."""
    return f"{device_type} {fast_dtype(device_type)}"


def fast_autocast(device: torch.device) -> AbstractContextManager:
    """Run matrix products in bfloat16 where that is :func:`fast_dtype`. Elsewhere any float16 of ``--amp`` stays on."""
    return torch.autocast(device.type, torch.bfloat16) if fast_dtype(device.type) == torch.bfloat16 else nullcontext()


def no_autocast(device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()


class _Lines(tqdm):
    """Progress as lines that another program can read."""

    def display(self, *args: object, **kwargs: object) -> None:
        print(f"progress: {self.desc}: {self.n}/{self.total}", file=sys.stderr, flush=True)


def progress(
    items: Iterable[Item] | None, title: str, total: int, *, unit: str = "photo", quiet: bool = False, **options: float
) -> "tqdm[Item]":
    """A bar for more than a few items, on a terminal only. With ``MMICL_PROGRESS=1``, lines wherever they go."""
    if os.environ.get("MMICL_PROGRESS") == "1":
        return _Lines(items, title, total, leave=False, mininterval=0.5, disable=quiet or not total, **options)
    return tqdm(items, title, total, unit=unit, disable=quiet or total < 5 or None, **options)


def _start_worker(threads: int, gpu: int | None) -> None:
    torch.set_num_threads(threads)
    if gpu is not None:  # a new thread would start on the first, whatever this rank's is
        torch.cuda.set_device(gpu)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """``map`` on a few threads that share out torch's own, so that decoding and grouping run beside the backbone.

    Results come in order, and only a few items are in flight at a time.
    """
    threads = torch.get_num_threads()
    workers = min(threads, MAX_WORKERS)
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    pending: deque[Future[Result]] = deque()
    try:
        with ThreadPoolExecutor(workers, initializer=_start_worker, initargs=(threads // workers, gpu)) as pool:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        torch.set_num_threads(threads)
