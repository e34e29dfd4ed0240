"""Timing this process, and tuning its memory allocator, garbage collector and environment."""

import contextlib
import ctypes
import gc
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

try:
    import resource

    IS_UNIX = True
except ImportError:
    IS_UNIX = False

CAN_FORK = IS_UNIX and hasattr(os, "fork")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # parameters of glibc's mallopt


def times_slept() -> int | None:
    """Return this thread's voluntary context switches, or None where they are not counted."""
    if not IS_UNIX or not hasattr(resource, "RUSAGE_THREAD"):
        return None
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def unqueued_seconds() -> float:
    """Return `time.perf_counter()` less the time that this thread has waited for a free core.

    Only Linux reports that wait.
    """
    queued = 0
    with contextlib.suppress(OSError):
        queued = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    return time.perf_counter() - queued / 1e9


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it returns each large tensor to the kernel, so the next one pays for page faults.
    """
    with contextlib.suppress(AttributeError, OSError, TypeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_freed_memory() -> None:
    """Return freed memory to the kernel.

    glibc seldom reuses the gap that an aligned tensor leaves, so kept memory would keep growing.
    """
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause garbage collection. Importing torch creates many objects and no garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def environment_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the block, and then restore what they were."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
