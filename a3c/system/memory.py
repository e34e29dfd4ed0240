"""Shared memory, and the pickling that passes it to a child process."""

import contextlib
import io
import mmap
import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle

from a3c.system.limits import check_file_size
from a3c.system.process import CAN_FORK

_pickling = threading.Lock()


class Segment:
    """A block of shared memory. Its bytes are in `buffer`."""

    buffer: Any


class _Anonymous(Segment):
    """A segment with no name. It needs no room in /dev/shm, and is freed with its last user."""

    def __init__(self, descriptor: int, size: int) -> None:
        self.descriptor, self.buffer = descriptor, mmap.mmap(descriptor, size)
        weakref.finalize(self, os.close, descriptor)


class _Mapping(SharedMemory):
    def __del__(self) -> None:
        """Stay mapped, since arrays may still point into it. Freeing the last one unmaps it."""


class _Named(Segment):
    """A named segment, for systems that cannot pass a file descriptor to a child."""

    def __init__(self, size: int, name: str | None = None) -> None:
        memory = _Mapping(name, create=name is None, size=size)
        self.buffer, self._identity = memory.buf, (size, memory.name)
        if name is None:
            weakref.finalize(self, memory.unlink)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Named, self._identity


def new_segment(size: int) -> Segment:
    """Allocate `size` bytes of shared memory, filled with zeros."""
    check_file_size(size)
    if not CAN_FORK:
        return _Named(size)
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("a3c")
    else:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    os.ftruncate(descriptor, size)
    return _Anonymous(descriptor, size)


def pack(thing: Any) -> tuple[bytes, list[int]]:
    """Pickle an object that may contain segments, lambdas and classes defined in a script.

    Returns:
        The pickle, and the file descriptors of its segments. `unpack` needs both.
    """
    places: dict[int, int] = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> tuple[int, int] | None:
            if type(part) is not _Anonymous:
                return None
            return places.setdefault(part.descriptor, len(places)), len(part.buffer)

    data = io.BytesIO()
    with _pickling, contextlib.ExitStack() as cleanup:
        # In a worker of the caller's own pool, the script is a module that we cannot import.
        if getattr(script := sys.modules["__main__"], "__name__", "") == "__mp_main__":
            cloudpickle.register_pickle_by_value(script)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, script)
        Pickler(data).dump(thing)
    return data.getvalue(), list(places)


def unpack(data: bytes, descriptors: Sequence[int]) -> Any:
    """Restore what `pack` pickled, given this process's copies of the file descriptors."""
    segments: dict[int, Segment] = {}

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: tuple[int, int]) -> Segment:
            place, size = key
            if place not in segments:
                segments[place] = _Anonymous(descriptors[place], size)
            return segments[place]

    return Unpickler(io.BytesIO(data)).load()
