"""What concerns the whole process. A program of ours may tune it; a library call leaves it as it found it."""

import ctypes
import logging
import multiprocessing
import os
import platform
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

import cv2
import numpy as np
import torch
from mmengine.registry import DefaultScope

from mmicl.errors import UserError

# Options of glibc's mallopt, and their values.
MALLOC_OPTIONS = {
    -3: 32 << 20,  # M_MMAP_THRESHOLD: smaller blocks come from the heap. This is the most that it accepts.
    -1: 256 << 20,  # M_TRIM_THRESHOLD: so much may lie free in the main thread's heap,
    -2: 64 << 20,  # M_TOP_PAD: and so much in another's.
}
_GLOBAL_STATE = threading.RLock()


def _print_error(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, UserError):
        # A DataLoader worker puts its own traceback in front of the message.
        print("error:", str(error).rpartition(f"{kind.__name__}: ")[2].strip(), file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def tune_process() -> None:
    """For a process that does nothing else than run mmicl."""
    if sys.excepthook is sys.__excepthook__:  # mmdet's train and test scripts catch nothing
        sys.excepthook = _print_error
    logging.raiseExceptions = False  # or a full disk prints a traceback for each line of the log
    # By default glibc gives a freed tensor's pages back to the system, and the next tensor faults each in again.
    if platform.libc_ver()[0] == "glibc":
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Make torch's threads sleep while they wait for each other. They would spin, which on a busy machine takes the
    core from the very thread that they wait for.

    ``OMP_WAIT_POLICY`` is read before a config or a host program gets to us. But GNU OpenMP also stops spinning while
    it has more threads than there are cores, so this holds some idle ones.
    """
    helpers, done = torch.get_num_threads() - 1, threading.Event()

    def hold_threads() -> None:
        torch.ones(1 << 17)  # long enough to be filled in parallel
        done.wait()

    if helpers and "OMP_WAIT_POLICY" not in os.environ:
        for _ in range(-(-(os.cpu_count() or 1) // helpers)):
            threading.Thread(target=hold_threads, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def building_models() -> Iterator[None]:
    """mmengine's scope and torch's random numbers are global, so threads take turns, and both are put back."""
    with _GLOBAL_STATE, DefaultScope.overwrite_default_scope("mmicl"), torch.random.fork_rng([]):
        yield


@contextmanager
def running_as_guest() -> Iterator[None]:
    """Put back all that mmengine's runner sets for the whole process."""
    with building_models(), torch.random.fork_rng(range(torch.cuda.device_count())):
        environment, states = dict(os.environ), (random.getstate(), np.random.get_state())
        start_method, threads = multiprocessing.get_start_method(allow_none=True), cv2.getNumThreads()
        try:
            yield
        finally:
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)
            random.setstate(states[0])
            np.random.set_state(states[1])
            multiprocessing.set_start_method(start_method, force=True)
            cv2.setNumThreads(threads)
