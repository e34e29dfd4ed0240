"""Writes the LLVM text of one kernel: a function that carries out one loop.

The text is already in terms of vectors, so LLVM needs no optimising passes, which would take most
of the time to compile. A kernel is given an entry of the program's table. That holds the kernel's
own address and then the address of each of its tensors. It returns the entry that follows.
"""

import functools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.compute.expressions import BYTES, FLOATS, Expression
from a3c.compute.fuse import Access

Written = tuple[str, list[Access]]  # a kernel's text, and the tensors that its entry lists
Position = Sequence[tuple[str | int, int]]  # the sum of each index times its stride
_ARITHMETIC = "add", "sub", "mul", "div", "and", "or", "xor", "shl", "ashr"
_RELATIONS = "eq", "ne", "lt", "le", "gt", "ge"


class Value(NamedTuple):
    """A vector in a register. As text it is its type and its name."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Kernel:
    def __init__(self, accesses: Iterable[Access], lanes: int) -> None:
        self._accesses = list(accesses)
        self.lanes = lanes  # in each vector
        self._lines, self._block = ["start:"], "start"
        self._pointers = {
            x: self.let("ptr", f"load ptr, {self._entry(n + 1)}")
            for n, x in enumerate(self._accesses)
        }

    def _entry(self, n: int) -> Value:
        return self.let("ptr", f"getelementptr ptr, ptr %entry, i64 {n}")

    def text(self) -> str:
        """The body of the function."""
        following = self._entry(len(self._accesses) + 1)
        return "\n".join([*self._lines, f"ret {following}"])

    def let(self, type: str, instruction: str) -> Value:
        value = Value(type, f"%v{len(self._lines)}")
        self._lines.append(f"{value.name} = {instruction}")
        return value

    def vector(self, dtype: str) -> str:
        return f"<{self.lanes} x {dtype}>"

    def constant(self, number: float, dtype: str) -> Value:
        if dtype in FLOATS:
            with np.errstate(over="ignore"):
                rounded = float(np.float32(number)) if dtype == "float" else number
            literal = "0x" + struct.pack(">d", rounded).hex()
        else:
            literal = str(bool(number)).lower() if dtype == "i1" else str(int(number))
        return Value(self.vector(dtype), f"splat ({dtype} {literal})")

    def listed(self, dtype: str, numbers: Iterable[int]) -> Value:
        """A constant with a number for each lane."""
        return Value(self.vector(dtype), _literal(dtype, tuple(numbers)))

    def mask(self, count: int) -> Value:
        return self.listed("i1", (1,) * count + (0,) * (self.lanes - count))

    def shuffle(self, a: Value, b: Value | None, lanes: Iterable[int]) -> Value:
        """Pick lanes, which are numbered through `a` and then through `b`."""
        type = self.vector(a.type.split()[-1][:-1])
        return self.let(type, f"shufflevector {a}, {b or a}, {self.listed('i32', lanes)}")

    def repeat(
        self, count: int, body: Callable[[Any, list[Value]], list[Value]], carried: list[Value]
    ) -> list[Value]:
        """A loop. `body` takes the index and the carried values, and returns their next values."""
        if count <= 1:
            return body(0, carried) if count else carried
        line, before = len(self._lines), self._block
        self._block = block = f"loop{line}"
        self._lines.append("")  # for the head, which names values that the body is yet to make
        current = [Value(x.type, f"%carried{line}.{n}") for n, x in enumerate(carried)]
        following = body(f"%index{line}", current)
        index = self.let("i64", f"add nuw nsw i64 %index{line}, 1")
        goes_on = self.let("i1", f"icmp ne {index}, {count}")
        self._lines[line] = f"br label %{block}\n{block}:" + "".join(
            f"\n{x.name} = phi {x.type} [{first.name}, %{before}], [{then.name}, %{self._block}]"
            for x, first, then in zip(
                [Value("i64", f"%index{line}"), *current],
                [Value("i64", "0"), *carried],
                [index, *following],
                strict=True,
            )
        )
        self._block = f"after{line}"
        self._lines.append(f"br {goes_on}, label %{block}, label %{self._block}\n{self._block}:")
        return following

    def address(self, access: Access, position: Position) -> Value:
        pointer, size, fixed = self._pointers[access], BYTES[access.dtype], 0
        for index, stride in position:
            if isinstance(index, int):
                fixed += index * stride
            elif stride:
                offset = self.let("i64", f"mul nsw i64 {index}, {stride * size}")
                pointer = self.let("ptr", f"getelementptr inbounds i8, {pointer}, {offset}")
        if fixed:
            pointer = self.let("ptr", f"getelementptr inbounds i8, {pointer}, i64 {fixed * size}")
        return pointer

    def _spread(self, pointer: Value, dtype: str, offsets: Value) -> Value:
        return self.let(self.vector("ptr"), f"getelementptr {dtype}, {pointer}, {offsets}")

    def load(
        self, pointer: Value, dtype: str, stride: int, count: int, offsets: Value | None = None
    ) -> Value:
        """`count` elements that lie `stride` apart, each perhaps moved on by its offset."""
        stored = "i8" if dtype == "i1" else dtype
        type, size = self.vector(stored), BYTES[dtype]
        rest = f"{self.mask(count)}, {type} zeroinitializer"
        if offsets or (stride not in (0, 1) and count > 1):
            steps = self.listed("i64", (stride * lane for lane in range(self.lanes)))
            steps = self.let(steps.type, f"add {steps}, {offsets.name}") if offsets else steps
            pointers = self._spread(pointer, stored, steps)
            value = self.let(type, f"call {type} @llvm.masked.gather({pointers}, i32 1, {rest})")
        elif stride == 0 or count == 1:
            one = self.let(f"<1 x {stored}>", f"load <1 x {stored}>, {pointer}, align {size}")
            value = self.shuffle(one, None, [0] * self.lanes)
        elif count == self.lanes:
            value = self.let(type, f"load {type}, {pointer}, align {size}")
        else:
            value = self.let(type, f"call {type} @llvm.masked.load({pointer}, i32 1, {rest})")
        return self.cast(value, stored, dtype)

    def store(self, value: Value, pointer: Value, dtype: str, stride: int, count: int) -> None:
        stored = "i8" if dtype == "i1" else dtype
        value, mask = self.cast(value, dtype, stored), self.mask(count)
        if count == 1:
            line = f"store {self.let(stored, f'extractelement {value}, i32 0')}, {pointer}"
        elif stride != 1:
            steps = self.listed("i64", (stride * lane for lane in range(self.lanes)))
            pointers = self._spread(pointer, stored, steps)
            line = f"call void @llvm.masked.scatter({value}, {pointers}, i32 1, {mask})"
        elif count == self.lanes:
            line = f"store {value}, {pointer}, align {BYTES[dtype]}"
        else:
            line = f"call void @llvm.masked.store({value}, {pointer}, i32 1, {mask})"
        self._lines.append(line)

    def cast(self, value: Value, source: str, target: str) -> Value:
        type, is_signed = self.vector(target), source not in ("i1", "i8")
        if source == target:
            return value
        if target == "i1":
            return self._compare("ne", source, value, self.constant(0, source))
        if source in FLOATS and target in FLOATS:
            kind = "fpext" if target == "double" else "fptrunc"
        elif source in FLOATS:
            whole = self.let(self.vector("i64"), f"fptosi {value} to {self.vector('i64')}")
            return self.cast(self.let(whole.type, f"freeze {whole}"), "i64", target)
        elif target in FLOATS:
            kind = "sitofp" if is_signed else "uitofp"
        else:
            kind = "trunc" if BYTES[target] < BYTES[source] else "sext" if is_signed else "zext"
        return self.let(type, f"{kind} {value} to {type}")

    def _compare(self, relation: str, dtype: str, a: Value, b: Value) -> Value:
        if dtype in FLOATS:  # NaN is unequal to everything, and fails every other test
            test = "fcmp une" if relation == "ne" else f"fcmp o{relation}"
        elif relation in ("eq", "ne"):
            test = f"icmp {relation}"
        else:
            test = f"icmp {'u' if dtype in ('i1', 'i8') else 's'}{relation}"
        return self.let(self.vector("i1"), f"{test} {a}, {b.name}")

    def call(self, function: str, *operands: Value) -> Value:
        """One of LLVM's own functions, such as sqrt, whose result is like its operands."""
        type = operands[0].type
        return self.let(type, f"call {type} @llvm.{function}({', '.join(map(str, operands))})")

    def compute(self, x: Expression, operands: Sequence[Value]) -> Value:
        """Carry out the outermost operation of `x`, given the values of its operands."""
        operation, type = x.operation, self.vector(x.dtype)
        if operation == "cast":
            return self.cast(operands[0], x.operands[0].dtype, x.dtype)
        if operation == "bitcast":
            return self.let(type, f"bitcast {operands[0]} to {type}")
        if operation == "select":
            return self.let(type, f"select {', '.join(map(str, operands))}")
        if operation in _RELATIONS:
            return self._compare(operation, x.operands[0].dtype, *operands)
        if operation in _ARITHMETIC:
            instruction = "f" + operation if x.dtype in FLOATS else operation
            return self.let(type, f"{instruction} {operands[0]}, {operands[1].name}")
        return self.call(operation, *operands)


@functools.lru_cache(1024)
def _literal(dtype: str, numbers: tuple[int, ...]) -> str:
    return f"<{', '.join(f'{dtype} {x}' for x in numbers)}>"


def power_of_two(count: int) -> int:
    """The smallest one that is not below `count`."""
    return 1 << (count - 1).bit_length()
