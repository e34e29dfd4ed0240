"""How a process computes: one thread, its own random streams, and its device."""

import contextlib
import random
import threading
from collections.abc import Iterator

import cv2
import numpy as np
import torch

_lock, _limits, _users = threading.Lock(), contextlib.ExitStack(), 0


@contextlib.contextmanager
def one_thread(seed: int) -> Iterator[None]:
    """Use one thread and seed every global generator. The caller's settings return afterwards."""
    global _users
    with _lock:
        # Runs in several threads overlap, so the last to end restores what the first found.
        if not _users:
            _limits.callback(torch.set_num_threads, torch.get_num_threads())
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
        _users += 1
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
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()


@contextlib.contextmanager
def torch_defaults() -> Iterator[None]:
    """Compute in float32 and with gradients, whatever the caller has set."""
    with contextlib.ExitStack() as cleanup, torch.inference_mode(False), torch.enable_grad():
        if (dtype := torch.get_default_dtype()) != torch.float32:
            cleanup.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        yield


def select_device(gpus: tuple[int, ...], index: int, seed: int) -> torch.device:
    if not gpus:
        return torch.device("cpu")
    device = torch.device("cuda", gpus[index % len(gpus)])
    torch.cuda.set_device(device)  # or GPU 0 would get a context too
    torch.cuda.manual_seed(seed)
    return device
