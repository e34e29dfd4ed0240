"""How a process computes: one thread, its own random streams, and its device."""

import contextlib
import ctypes
import random
from collections.abc import Iterator

import cv2
import numpy as np
import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextlib.contextmanager
def one_thread(seed: int) -> Iterator[None]:
    """Parallelism comes from processes. The caller's settings return afterwards."""
    torch_threads, cv2_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    # Many envs draw from these, and forked children would all inherit one state.
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(cv2_threads)


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, and faults it in again."""
    with contextlib.suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def select_device(gpus: tuple[int, ...], index: int, seed: int) -> torch.device:
    if not gpus:
        return torch.device("cpu")
    device = torch.device("cuda", gpus[index % len(gpus)])
    torch.cuda.set_device(device)  # or GPU 0 would get a context too
    torch.cuda.manual_seed(seed)
    return device
