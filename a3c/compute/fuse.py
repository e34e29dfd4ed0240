"""Joins steps into loops, and finds a place in memory for each intermediate result."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from a3c.compute.expressions import Table, View
from a3c.compute.steps import Step

_MATRIX_KINDS = "product", "transpose"
_ALIGNMENT = 64  # bytes in a cache line
_REDUCTIONS = "sum", "max", "min"
_MAX_STEPS = 24  # in one loop; with more, its values would not fit in registers


class Access(NamedTuple):
    """How a loop walks through a view. A stride of 0 broadcasts, or in a target, reduces."""

    storage: int
    offset: int
    strides: tuple[int, ...]
    dtype: str
    is_table: bool

    @classmethod
    def of(cls, view: View, step: Step) -> "Access":
        if step.kind in _MATRIX_KINDS:
            return cls(view.storage, view.offset, view.strides, view.dtype, False)
        own = [0] * (len(step.shape) - len(view.shape))
        own += [stride * (n > 1) for stride, n in zip(view.strides, view.shape, strict=True)]
        strides = tuple(stride for stride, n in zip(own, step.shape, strict=True) if n > 1)
        return cls(view.storage, view.offset, strides, view.dtype, isinstance(view, Table))


@dataclass
class Loop:
    """Steps that run together, element by element. A product or a transposition stays alone."""

    shape: tuple[int, ...]  # without the axes of length 1
    steps: list[Step] = field(default_factory=list)
    reads: dict[Access, None] = field(default_factory=dict)  # from memory, as an ordered set
    writes: dict[Access, str] = field(default_factory=dict)  # each with its step's kind

    @property
    def is_of_matrices(self) -> bool:
        return self.steps[0].kind in _MATRIX_KINDS

    @property
    def reduced(self) -> tuple[bool, ...] | None:
        """Along which axes it reduces, if it does."""
        targets = (x for x, kind in self.writes.items() if kind in _REDUCTIONS)
        return next((tuple(stride == 0 for stride in x.strides) for x in targets), None)

    def add(self, step: Step) -> "Loop":
        self.steps.append(step)
        accesses = (Access.of(view, step) for view in step.views)
        self.reads |= {x: None for x in accesses if x not in self.writes}
        self.writes[Access.of(step.target, step)] = step.kind
        return self

    def can_take(self, later: "Loop") -> bool:
        """Whether doing both for each element in turn equals doing one after the other."""
        if self.shape != later.shape or len(self.steps) >= _MAX_STEPS:
            return False
        if self.is_of_matrices or later.is_of_matrices:
            return False
        if self.reduced and later.reduced and self.reduced != later.reduced:
            return False
        return not any(
            used.storage == written.storage and (used != written or kind != "assign")
            for writer, user in ((self, later), (later, self))
            for written, kind in writer.writes.items()
            for used in (*user.reads, *user.writes)
        )


def fuse(steps: Sequence[Step], temporary: Collection[int]) -> list[Loop]:
    """Drop the steps that nothing needs, and add each of the others to a loop.

    Args:
        temporary: the storages that nobody reads after the call.
    """
    loops: list[Loop] = []
    last_write, last_use = defaultdict[int, int](int), defaultdict[int, int](int)
    for step in _needed(steps, temporary):
        alone = Loop(tuple(n for n in step.shape if n > 1)).add(step)
        # The earliest loop that it may join made one of its inputs, which saves a load.
        first = max([last_use[step.target.storage], *(last_write[x.storage] for x in alone.reads)])
        nearby = range(first, min(first + _MAX_STEPS, len(loops)))
        number = next((n for n in nearby if loops[n].can_take(alone)), len(loops))
        if number == len(loops):
            loops.append(alone)
        else:
            loops[number].add(step)
        last_write[step.target.storage] = number
        for x in *alone.reads, *alone.writes:
            last_use[x.storage] = max(last_use[x.storage], number)
    _drop_unread_writes(loops, temporary)
    return loops


def _needed(steps: Sequence[Step], temporary: Collection[int]) -> list[Step]:
    read, needed = set[int](), []
    for step in reversed(steps):
        if step.target.storage in read or step.target.storage not in temporary:
            needed.append(step)
            read.update(view.storage for view in step.views)
    return needed[::-1]


def _drop_unread_writes(loops: Sequence[Loop], temporary: Collection[int]) -> None:
    """A value that only its own loop uses stays in a register."""
    read = set[int]()
    for loop in reversed(loops):
        loop.writes = {
            x: kind
            for x, kind in loop.writes.items()
            if x.storage in read or x.storage not in temporary
        }
        read.update(x.storage for x in loop.reads)


def plan_scratch(loops: Sequence[Loop], sizes: dict[int, int]) -> tuple[dict[int, int], int]:
    """Lay the temporary storages out in one block. Reusing it keeps them in the CPU's cache.

    Args:
        sizes: the bytes of each temporary storage.

    Returns:
        The offset of each, and the size of the block, in bytes.
    """
    used = [
        [x.storage for x in (*loop.reads, *loop.writes) if x.storage in sizes] for loop in loops
    ]
    last_use = {storage: n for n, storages in enumerate(used) for storage in storages}
    offsets, free, end = dict[int, int](), defaultdict[int, list[int]](list), 0
    for n, storages in enumerate(used):
        lines = {x: -(-sizes[x] // _ALIGNMENT) for x in storages}
        for storage, count in lines.items():
            if storage not in offsets:
                offsets[storage] = free[count].pop() if free[count] else end
                end = max(end, offsets[storage] + count * _ALIGNMENT)
        for storage, count in lines.items():
            if last_use[storage] == n:
                free[count].append(offsets[storage])
    return offsets, end
