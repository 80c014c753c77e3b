"""Timing, each side in a process of its own, so that it has its own peak memory and allocator settings."""

import multiprocessing
import os
import platform
import resource
import statistics
import subprocess
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mmicl.cli.main import main
from mmicl.compute import fast_dtype, select_device

# Makes whatever is not to be timed, and returns what is. That may return a float, to give its own seconds.
Setup = Callable[..., Callable[[], Any]]


class Timing(NamedTuple):
    seconds: float  # the median
    megabytes: float  # the peak: of the GPU if it was used, or else resident

    def per(self, count: int) -> "Timing":
        return self._replace(seconds=self.seconds / count)


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def run(*command: object) -> None:
    """Run a program, and show its output only if it fails."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def mmicl_command(*args: object) -> Callable:
    """A command in this process, whose imports are done."""

    def work() -> None:
        if main(list(map(str, args))):
            raise RuntimeError(f"mmicl {args} failed")

    return work


def _measure(setup: Setup, args: tuple, warm_up: int, repeats: int) -> Timing:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    seconds = []
    with Path(os.devnull).open("w") as sink, redirect_stdout(sink), redirect_stderr(sink):
        work = setup(*args)
        for _ in range(warm_up + repeats):
            start = now()
            result = work()
            seconds.append(result if isinstance(result, float) else now() - start)
            del result
    peak = 1024 * max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    if torch.cuda.is_initialized():
        peak = torch.cuda.max_memory_allocated()
    return Timing(statistics.median(seconds[warm_up:]), peak / 1e6)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


class Bench:
    """Measures, and prints the table as it goes."""

    def __init__(self, repeats: int) -> None:
        self.repeats = repeats
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(["benchmarks"])
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or the imports leave CUDA unusable after a fork
        device = select_device()
        name = torch.cuda.get_device_name() if device == "cuda" else torch.backends.cpu.get_cpu_capability()
        print(
            f"{platform.machine()}, {name}, {torch.get_num_threads()} threads, {fast_dtype(device)}, "
            f"torch {torch.__version__}\n\n| Work | Input | mmicl | Baseline | Ratio | Peak MB | Baseline's |\n"
            + "|---" * 7
            + "|"
        )

    @cache  # noqa: B019 (rows share baselines, and there is one Bench)
    def time(self, setup: Setup, *args: Any, once: bool = False) -> Timing:
        """Time ``setup(*args)()``. ``once`` is for long work, which needs no warm-up."""
        return self.time_again(setup, *args, runs=(0, 1) if once else (1, self.repeats))

    def time_again(self, setup: Setup, *args: Any, runs: tuple[int, int] = (0, 1)) -> Timing:
        """The same, even if it has been timed before. ``runs`` are those to warm up and those to time."""
        with ProcessPoolExecutor(1, self._processes) as pool:
            return pool.submit(_measure, setup, args, *runs).result()

    def row(self, work: str, given: str, ours: Timing, baseline: Timing | None = None, *, memory: bool = True) -> None:
        """The ratio is the baseline's time over ours."""
        times = [_duration(each.seconds) if each else "" for each in (ours, baseline)]
        ratio = f"{baseline.seconds / ours.seconds:.3g}" if baseline else ""
        peaks = [f"{each.megabytes:.0f}" if each and memory else "" for each in (ours, baseline)]
        print("| " + " | ".join([work, given, *times, ratio, *peaks]) + " |", flush=True)
