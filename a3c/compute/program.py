"""A recorded function as machine code, with the memory that it works in."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage

from a3c.compute.expressions import BYTES, View
from a3c.compute.fuse import fuse, plan_scratch
from a3c.compute.loops import write_loop
from a3c.compute.lower import lower
from a3c.compute.machine import MachineCode, target_cpu
from a3c.compute.products import write_matrices
from a3c.compute.record import DTYPES, Place, Recording, Storage, Unsupported
from a3c.compute.trees import leaves

_TORCH_DTYPES = {name: dtype for dtype, name in DTYPES.items()}
# Sums are taken in another order than torch's, so results differ by rounding.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-3, 1e-5


class Program:
    """It reads its `arguments` and overwrites its `results`, which are arrays of its own.

    Tensors from outside the function, such as weights, are read and written where they lie.
    """

    def __init__(self, recording: Recording) -> None:
        steps, results = lower(recording)
        storages, kept = steps.storages, {x.storage for x in (*results, steps.bad_index)}
        sizes = {n: x.size for n, x in enumerate(storages) if x.kind == "temporary"}
        sizes = {n: size for n, size in sizes.items() if n not in kept}
        loops, cpu = fuse(steps.steps, sizes), target_cpu()
        self._written = {x.storage for loop in loops for x in loop.writes}
        _check_writes(storages, self._written)

        self._offsets, scratch_size = plan_scratch(loops, sizes)
        self._scratch = UntypedStorage(scratch_size)
        self._memory = {n: _memory_for(x) for n, x in enumerate(storages) if n not in sizes}
        self.arguments = [self._tensor(x).numpy() for x in recording.arguments]
        self.results = [self._tensor(x).numpy() for x in results]
        self._bad_index = self._tensor(steps.bad_index).numpy()
        self._draws: list[tuple[Callable[..., Any], tuple[float, ...]]] = [
            (getattr(self._tensor(x.place), x.method), x.parameters) for x in recording.draws
        ]

        numbers: dict[str, int] = {}  # loops that differ only in their addresses share a kernel
        self._calls = []
        for loop in loops:
            write = write_matrices if loop.is_of_matrices else write_loop
            text, accesses = write(loop, cpu.lanes)
            self._calls.append((numbers.setdefault(text, len(numbers)), accesses))
        self._code = MachineCode(list(numbers), cpu)
        self._table = self._link(self._memory)
        self._address = self._table.ctypes.data

    def _tensor(self, x: Place | View) -> Tensor:
        empty = torch.empty(0, dtype=_TORCH_DTYPES[x.dtype])
        return empty.set_(self._memory[x.storage], x.offset, x.shape, x.strides)

    def _link(self, memory: dict[int, UntypedStorage]) -> np.ndarray:
        """The table of addresses: each kernel in its turn, followed by its tensors."""
        starts = {n: self._scratch.data_ptr() + x for n, x in self._offsets.items()}
        starts |= {n: x.data_ptr() for n, x in memory.items()}
        table = []
        for kernel, accesses in self._calls:
            table.append(self._code.addresses[kernel])
            table += [starts[x.storage] + x.offset * BYTES[x.dtype] for x in accesses]
        return np.array([*table, 0], np.uintp)

    def run(self) -> None:
        for draw, parameters in self._draws:
            draw(*parameters)
        self._code.run(self._address)
        if self._bad_index:
            raise IndexError("an index is out of range, in a compiled function")

    def agrees_with(self, recording: Recording) -> bool:
        """Whether it computes what torch did in another recording with the same signature.

        It runs on copies of what that call started from, so it changes nothing outside.
        """
        given = {n: x.before.clone() for n, x in enumerate(recording.storages) if x.before}
        table = self._link(self._memory | given)
        self._code.run(table.ctypes.data)
        for ours, theirs in zip(self.results, recording.values, strict=True):
            if not _is_close(ours, theirs.numpy(), np.zeros_like(ours)):
                return False
        # Each outside storage that it writes is compared whole, in the type that the calls use.
        places = leaves([(call.args, call.outputs) for call in recording.calls])
        for n, dtype in {(x.storage, x.dtype) for x in places if isinstance(x, Place)}:
            storage = recording.storages[n]
            if n in self._written and storage.before and storage.after:
                contents = given[n], storage.after, storage.before
                empty = torch.empty(0, dtype=_TORCH_DTYPES[dtype])
                if not _is_close(*(empty.clone().set_(x).numpy() for x in contents)):
                    return False
        return not self._bad_index


def _memory_for(storage: Storage) -> UntypedStorage:
    if storage.original is not None:
        return storage.original
    if storage.kind == "constant" and storage.before is not None:
        return storage.before
    return UntypedStorage(storage.size)


def _check_writes(storages: Sequence[Storage], written: set[int]) -> None:
    if any(storages[n].kind == "argument" for n in written):
        raise Unsupported("it changes one of its arguments")
    outside = {n: x.original for n, x in enumerate(storages) if x.original}
    for n in written & outside.keys():
        start, end = outside[n].data_ptr(), outside[n].data_ptr() + outside[n].nbytes()
        for other, x in outside.items():
            if other != n and x.data_ptr() < end and start < x.data_ptr() + x.nbytes():
                raise Unsupported("it changes memory that two unrelated tensors share")


def _is_close(ours: np.ndarray, theirs: np.ndarray, before: np.ndarray) -> bool:
    """The error is measured against the largest change, so a small step must be right too."""
    if ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    with np.errstate(all="ignore"):
        change = np.abs(np.where(np.isfinite(before), theirs - before, theirs))
        largest = change.max(where=np.isfinite(change), initial=0)
        allowed = _RELATIVE_ERROR * largest + _ABSOLUTE_ERROR
        return np.allclose(ours, theirs, rtol=_ABSOLUTE_ERROR, atol=allowed, equal_nan=True)
