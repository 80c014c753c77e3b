"""How mmicl uses the hardware."""

import ctypes
import platform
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
# Options of glibc's mallopt, and their values.
MALLOC_OPTIONS = {
    -3: 32 << 20,  # M_MMAP_THRESHOLD: smaller blocks come from the heap. This is the most that it accepts.
    -1: 256 << 20,  # M_TRIM_THRESHOLD: so much may lie free in the main thread's heap,
    -2: 64 << 20,  # M_TOP_PAD: and so much in another's.
}


@cache
def keep_freed_memory() -> None:
    """By default glibc gives a freed tensor's pages back to the system, and the next tensor faults each in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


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
