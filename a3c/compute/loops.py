"""Writes a loop of element-wise steps and reductions as a kernel.

One axis is spread over the lanes of the vectors. The axes that are reduced are the innermost
loops, so each running total stays in a register.
"""

import math
from typing import Any

from a3c.compute import expressions as e
from a3c.compute.expressions import Expression, View
from a3c.compute.fuse import Access, Loop
from a3c.compute.kernel import Kernel, Value, Written, power_of_two
from a3c.compute.steps import Step

_COMBINE: dict[str, Any] = {"sum": Expression.__add__, "max": e.maximum, "min": e.minimum}
_Indices = dict[int, tuple[str | int, int]]  # for each axis: an index, and its unit in elements


def write_loop(loop: Loop, lanes: int) -> Written:
    """`lanes` is how many float32 numbers a vector register holds."""
    writer = _LoopWriter(loop, lanes)
    writer.write_outer(writer.kept, {}, writer.kernel.lanes)
    return writer.kernel.text(), list(writer.strides)


class _LoopWriter:
    def __init__(self, loop: Loop, lanes: int) -> None:
        self._loop, self._shape = loop, list(loop.shape) or [1]
        self.strides = {x: list(x.strides) or [0] for x in (*loop.reads, *loop.writes)}
        self._totals = {x: kind for x, kind in loop.writes.items() if kind != "assign"}
        self._merge_axes()
        axes, total = range(len(self._shape)), next(iter(self._totals), None)
        self._reduced = [n for n in axes if total and self.strides[total][n] == 0]
        self.kept = [n for n in axes if n not in self._reduced]
        self._vector_axis = min(reversed(axes), key=lambda axis: self._cost(axis, lanes))
        length = self._shape[self._vector_axis]
        self.kernel = Kernel(self.strides, min(lanes, power_of_two(length)))

    def _merge_axes(self) -> None:
        """One long axis fills the vectors better than two short ones."""
        for n in reversed(range(1, len(self._shape))):
            if all(x[n - 1] == x[n] * self._shape[n] for x in self.strides.values()):
                self._shape[n - 1] *= self._shape.pop(n)
                for strides in self.strides.values():
                    del strides[n - 1]

    def _cost(self, axis: int, lanes: int) -> float:
        """About how many instructions an element takes, with this axis in the lanes."""
        length = self._shape[axis]
        scattered = sum(x[axis] not in (0, 1) for x in self.strides.values())
        work = len(self.strides) + 2 * len(self._loop.steps)
        cost = work * math.ceil(length / lanes) / length + 2 * scattered
        if axis in self._reduced:  # each total is then added up across the lanes
            cost += 8 * len(self._totals) / math.prod(self._shape[n] for n in self._reduced)
        return cost

    def _along(self, axis: int, at: _Indices, count: int, body: Any, carried: list[Value]) -> Any:
        """Call `body(indices, lanes in use, carried values)` for each position on an axis."""
        kernel, length = self.kernel, self._shape[axis]
        unit = kernel.lanes if axis == self._vector_axis else 1
        used = unit if axis == self._vector_axis else count
        whole, rest = divmod(length, unit)
        carried = kernel.repeat(whole, lambda n, x: body(at | {axis: (n, unit)}, used, x), carried)
        return body(at | {axis: (whole, unit)}, rest, carried) if rest else carried

    def write_outer(self, axes: list[int], at: _Indices, count: int) -> list[Value]:
        """The loops over the axes that are kept, and within them each total from start to end."""
        if axes:
            self._along(axes[0], at, count, lambda i, n, _: self.write_outer(axes[1:], i, n), [])
            return []
        kernel, starts = self.kernel, [self._start(x) for x in self._totals]
        totals = self._write_inner(self._reduced, at, count, starts)
        for access, total in zip(self._totals, totals, strict=True):
            if self._vector_axis in self._reduced:
                for n in reversed(range(kernel.lanes.bit_length() - 1)):
                    others = kernel.shuffle(total, None, (x ^ 2**n for x in range(kernel.lanes)))
                    total = self._combine(access, total, others)
            self._store(access, total, at, 1 if self._vector_axis in self._reduced else count)
        return []

    def _write_inner(self, axes: list[int], at: _Indices, count: int, totals: list[Value]) -> Any:
        if axes:
            return self._along(
                axes[0], at, count, lambda *x: self._write_inner(axes[1:], *x), totals
            )
        running, known = dict(zip(self._totals, totals, strict=True)), dict[Access, Value]()
        for step in self._loop.steps:
            target = Access.of(step.target, step)
            value = self._evaluate(step.sources[0], {}, step, known, at, count)
            if step.kind == "assign":
                known[target] = value
            elif target in running:
                if count < self.kernel.lanes:
                    choice = f"select {self.kernel.mask(count)}, {value}, {self._start(target)}"
                    value = self.kernel.let(value.type, choice)
                running[target] = self._combine(target, running[target], value)
        for access, kind in self._loop.writes.items():
            if kind == "assign":
                self._store(access, known[access], at, count)
        return list(running.values())

    def _evaluate(self, x: Expression, done: dict[Expression, Value], *context: Any) -> Value:
        """`done` holds the parts of this expression that have been computed."""
        if x not in done:
            if x.operation == "constant":
                done[x] = self.kernel.constant(x.operands[0], x.dtype)
            elif isinstance(x, View):
                done[x] = self._load(x, None, *context)
            elif x.operation == "look up":
                offsets = self._evaluate(x.operands[1], done, *context)
                done[x] = self._load(x.operands[0], offsets, *context)
            else:
                operands = [self._evaluate(y, done, *context) for y in x.operands]
                done[x] = self.kernel.compute(x, operands)
        return done[x]

    def _load(
        self,
        view: View,
        offsets: Value | None,
        step: Step,
        known: dict[Access, Value],
        at: _Indices,
        count: int,
    ) -> Value:
        access = Access.of(view, step)
        if offsets or access not in known:
            pointer, stride = self._address(access, at), self.strides[access][self._vector_axis]
            known[access] = self.kernel.load(pointer, access.dtype, stride, count, offsets)
        return known[access]

    def _store(self, access: Access, value: Value, at: _Indices, count: int) -> None:
        pointer, stride = self._address(access, at), self.strides[access][self._vector_axis]
        self.kernel.store(value, pointer, access.dtype, stride, count)

    def _address(self, access: Access, at: _Indices) -> Value:
        strides = self.strides[access]
        return self.kernel.address(access, [(n, unit * strides[x]) for x, (n, unit) in at.items()])

    def _start(self, access: Access) -> Value:
        """The value that changes no total."""
        bounds = {"i1": (0, 1), "i8": (0, 255), "i32": (-(2**31), 2**31 - 1)}
        bounds["i64"] = -(2**63), 2**63 - 1
        lowest, highest = bounds.get(access.dtype, (-math.inf, math.inf))
        start = {"sum": 0, "max": lowest, "min": highest}[self._totals[access]]
        return self.kernel.constant(start, access.dtype)

    def _combine(self, access: Access, total: Value, value: Value) -> Value:
        a, b = Expression("given", access.dtype), Expression("given", access.dtype)
        return self._evaluate(_COMBINE[self._totals[access]](a, b), {a: total, b: value})
