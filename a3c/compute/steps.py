"""The few kinds of step into which all of torch's operations are lowered."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from a3c.compute.expressions import BYTES, Expression, Table, View, clamp, constant
from a3c.compute.record import Storage, Unsupported

# By an operation's name. A rule takes the `Steps` so far, the views that the operation wrote, and
# then torch's own arguments.
Rules = dict[str, Callable[..., None]]

# With fewer rows than this, transposing a matrix takes longer than multiplying by it.
_MIN_ROWS_TO_TRANSPOSE = 3
_MAX_PAIRS = 2**16


class Step(NamedTuple):
    """Writes `target`. Its `kind` is one of these:

    - "assign": each element is `sources[0]`.
    - "sum", "max" or "min": of `sources[0]`, over the axes along which `target` has length 1.
    - "product": of the two matrices in `sources`. `shape` is (batch, rows, columns, depth).
    - "transpose": a copy of `sources[0]`, whose columns are contiguous, with contiguous rows.
    """

    kind: str
    shape: tuple[int, ...]
    target: View
    sources: tuple[Expression, ...]

    @property
    def views(self) -> list[View]:
        """All that it reads."""
        return [view for x in self.sources for view in x.views]


def shape_of(x: Expression) -> tuple[int, ...]:
    return np.broadcast_shapes(*(view.shape for view in x.views))


class Steps:
    """A growing list of steps, with the storages that they use."""

    def __init__(self, storages: Sequence[Storage]) -> None:
        self.steps: list[Step] = []
        self.storages = list(storages)
        self.bad_index = self.new((), "i1")  # set if a lookup was out of range
        self._copies: dict[int, dict[Any, View]] = {}  # by storage, until that is next written
        self.assign(self.bad_index, False)

    def new(self, shape: Sequence[int], dtype: str) -> View:
        """A contiguous intermediate result."""
        self.storages.append(Storage("temporary", math.prod(shape) * BYTES[dtype]))
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return View(len(self.storages) - 1, 0, shape, strides, dtype)

    def _add(self, kind: str, shape: Sequence[int], target: View, *sources: Expression) -> View:
        if 0 not in target.shape:
            self.steps.append(Step(kind, tuple(shape), target, sources))
            self._copies.pop(target.storage, None)
        return target

    def assign(self, target: View, value: Any) -> View:
        value = constant(value, target.dtype)
        turned = isinstance(value, View) and value.shape == target.shape and value.dtype == "float"
        if turned and len(target.shape) == 2 and min(target.shape) >= 4:
            for a, b in (target, value), (target.transposed(), value.transposed()):
                if a.strides[1] == b.strides[0] == 1 and b.strides[1] > 1:
                    self._add("transpose", a.shape, a, b)
                    return target
        return self._add("assign", target.shape, target, value)

    def keep(self, value: Expression) -> View:
        """Compute a value once, for several later steps."""
        return self.assign(self.new(shape_of(value), value.dtype), value)

    def reduce(self, kind: str, value: Expression, axes: Sequence[int], into: Any = None) -> View:
        """The "sum", "max" or "min" over `axes`, which stay with length 1.

        Args:
            into: a view for the result, with or without those axes.
        """
        shape = shape_of(value)
        axes = sorted(axis % len(shape) for axis in axes) if shape else []
        if into is None:
            into = self.new([1 if n in axes else x for n, x in enumerate(shape)], value.dtype)
        elif len(into.shape) < len(shape):
            into = into.unsqueeze(*axes)
        if 0 in shape:
            return self.assign(into, 0)
        if all(shape[axis] == 1 for axis in axes):
            return self.assign(into, value)
        return self._add(kind, shape, into, value.to(into.dtype))

    def counting(self, length: int, axis: int, axes: int) -> View:
        """The numbers 0, 1, 2... along one of that many axes."""
        numbers = torch.arange(length).untyped_storage()
        self.storages.append(Storage("constant", numbers.nbytes(), numbers))
        shape = [length if n == axis % axes else 1 for n in range(axes)]
        return View(len(self.storages) - 1, 0, shape, [1] * axes, "i64")

    @staticmethod
    def limit_pairs(pairs: int) -> None:
        """Scattering compares every source with every target, which pays only if they are few."""
        if pairs > _MAX_PAIRS:
            raise Unsupported("it scatters or accumulates along a long axis")

    def checked(self, index: Expression, length: int) -> Expression:
        """An index that is safe to use. One that was out of range makes the call raise."""
        outside = (index < 0) | (index > length - 1)
        found = self.reduce("max", outside, range(len(shape_of(index))))
        self.assign(self.bad_index, self.bad_index | found.arranged((), ()))
        return clamp(index.to("i64"), 0, length - 1)

    def look_up(self, start: View, offset: Expression) -> Expression:
        """For each element of `start`, the one that lies `offset` elements after it."""
        table = Table(start.storage, start.offset, start.shape, start.strides, start.dtype)
        return Expression("look up", start.dtype, table, offset)

    def product(self, target: View, a: View, b: View) -> View:
        """The matrix product, of [rows, depth] and [depth, columns] or of batches of those."""
        *batch, rows, depth = a.shape
        columns, turned = b.shape[-1], b.strides[-1] != 1
        if turned and a.strides[-1] == 1 and rows < _MIN_ROWS_TO_TRANSPOSE:
            is_tiled = False
        else:
            is_tiled = target.dtype == "float" and min(columns, depth) > 1
        if not is_tiled:
            terms = a.unsqueeze(len(batch) + 2) * b.unsqueeze(len(batch))
            self.reduce("sum", terms, [-2], target)
            return target
        b = self._with_contiguous_rows(b) if turned else b
        matrices = [x if batch else x.unsqueeze(0) for x in (target, a, b)]
        self._add("product", (math.prod(batch), rows, columns, depth), *matrices)
        return target

    def _with_contiguous_rows(self, x: View) -> View:
        """An LSTM uses the same weights at every step, so the copy is made once."""
        copies, key = self._copies.setdefault(x.storage, {}), (x.offset, x.shape, x.strides)
        if key not in copies:
            copies[key] = self.keep(x)
        return copies[key]
