"""Formulas for one element of a result. Arithmetic on an `Expression` builds a larger one.

Operands broadcast as in torch, and the wider of two types wins. A Python number takes the type of
the other operand.
"""

import math
from collections.abc import Sequence
from typing import Any

from a3c.compute.record import Unsupported

# The element types from narrow to wide, with their bytes in memory.
BYTES = {"i1": 1, "i8": 1, "i32": 4, "i64": 8, "float": 4, "double": 8}
FLOATS = "float", "double"
_RANKS = {dtype: rank for rank, dtype in enumerate(BYTES)}


class Expression:
    """An `operation` on `operands`. `Kernel.compute` lists the operations."""

    __slots__ = "dtype", "operands", "operation", "views"

    def __init__(self, operation: str, dtype: str, *operands: Any) -> None:
        self.operation, self.dtype, self.operands = operation, dtype, operands
        self.views: dict[View, None] = {}  # all the memory that it reads, as an ordered set
        for x in operands:
            if isinstance(x, Expression):
                self.views |= x.views

    def to(self, dtype: str) -> "Expression":
        return self if dtype == self.dtype else Expression("cast", dtype, self)

    def apply(self, operation: str, *others: Any) -> "Expression":
        """An operation whose operands and result all have one type."""
        operands = promoted(self, *others)
        return Expression(operation, operands[0].dtype, *operands)

    def compare(self, relation: str, other: Any) -> "Expression":
        return Expression(relation, "i1", *promoted(self, other))

    def __add__(self, other: Any) -> "Expression":
        return self.apply("add", other)

    def __sub__(self, other: Any) -> "Expression":
        return self.apply("sub", other)

    def __rsub__(self, other: Any) -> "Expression":
        return promoted(other, self)[0] - self

    def __mul__(self, other: Any) -> "Expression":
        return self if isinstance(other, int) and other == 1 else self.apply("mul", other)

    def __truediv__(self, other: Any) -> "Expression":
        return self.apply("div", other)

    def __rtruediv__(self, other: Any) -> "Expression":
        return promoted(other, self)[0] / self

    def __neg__(self) -> "Expression":
        return self * -1

    def __abs__(self) -> "Expression":
        return self.apply("fabs") if self.dtype in FLOATS else where(self < 0, -self, self)

    def __and__(self, other: Any) -> "Expression":
        return self.apply("and", other)

    def __or__(self, other: Any) -> "Expression":
        return self.apply("or", other)

    def __lt__(self, other: Any) -> "Expression":
        return self.compare("lt", other)

    def __gt__(self, other: Any) -> "Expression":
        return self.compare("gt", other)

    __radd__, __rmul__ = __add__, __mul__


class View(Expression):
    """The elements of a tensor. Its fields are those of a `Place`."""

    __slots__ = "offset", "shape", "storage", "strides"

    def __init__(
        self, storage: int, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: str
    ) -> None:
        super().__init__("load", dtype)
        self.storage, self.offset, self.views = storage, offset, {self: None}
        self.shape, self.strides = tuple(shape), tuple(strides)

    def arranged(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "View":
        """Another view of the same storage, which starts `skip` elements later."""
        return View(self.storage, self.offset + skip, shape, strides, self.dtype)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, step * strides[axis]
        return self.arranged(shape, strides, start * self.strides[axis])

    def unsqueeze(self, *axes: int) -> "View":
        """With new axes of length 1, at these rising positions in the result."""
        shape, strides = list(self.shape), list(self.strides)
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.arranged(shape, strides)

    def transposed(self) -> "View":
        """With the last two axes exchanged."""
        return self.arranged(*((*x[:-2], x[-1], x[-2]) for x in (self.shape, self.strides)))  # type: ignore[arg-type]


class Table(View):
    """The start of a lookup. An index decides which element after it is read."""

    __slots__ = ()


def constant(value: Any, dtype: str) -> Expression:
    if isinstance(value, Expression):
        return value.to(dtype)
    if not isinstance(value, int | float):
        raise Unsupported(f"it computes with {value!r}")
    return Expression("constant", dtype, value)


def promoted(*operands: Any) -> list[Expression]:
    """The operands in their widest type. As in torch, arithmetic on bools gives integers."""
    dtypes = [x.dtype for x in operands if isinstance(x, Expression)]
    for x in operands:
        if isinstance(x, int | float) and not isinstance(x, bool):
            dtypes.append("float" if isinstance(x, float) else "i32")
    dtype = max(dtypes, key=_RANKS.__getitem__, default="i1")
    return [constant(x, dtype) for x in operands]


def where(condition: Expression, a: Any, b: Any) -> Expression:
    a, b = promoted(a, b)
    return Expression("select", a.dtype, condition.to("i1"), a, b)


def is_nan(x: Expression) -> Expression:
    return x.compare("ne", x)


def maximum(a: Expression, b: Any) -> Expression:
    """NaN if either is, as in torch."""
    return where((a > b) | is_nan(a), a, b)


def minimum(a: Expression, b: Any) -> Expression:
    return where((a < b) | is_nan(a), a, b)


def clamp(x: Expression, min: Any = None, max: Any = None) -> Expression:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def sign(x: Expression) -> Expression:
    return where(x > 0, 1, where(x < 0, -1, 0)).to(x.dtype)


# A call into the C library would handle one element at a time, so float32 has its own series.
# They are right to within a few units in the last place, and keep NaN and infinity.


def _polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """The coefficients are those of x to the 0, 1, 2..."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total.apply("fmuladd", x, coefficient)
    return total


def _exp_minus(x: Expression, subtracted: float) -> Expression:
    """exp(x) - subtracted, where exp(x) = 2^k exp(r) with r near 0."""
    lowest = -86.5  # below this, the result would not be a normal number
    inside = where(x < lowest, lowest, where(x > 89.0, 89.0, x))
    magic = 1.5 * 2**23 + 126  # adding it rounds, and leaves 2^(k - 1)'s exponent in the low bits
    shifted = inside.apply("fmuladd", math.log2(math.e), magic)
    k, ln2_high = shifted - magic, 0.693359375
    r = k.apply("fmuladd", ln2_high - math.log(2), k.apply("fmuladd", -ln2_high, inside))
    half = Expression("bitcast", "float", Expression("bitcast", "i32", shifted).apply("shl", 23))
    rest = r * _polynomial(r, [1 / math.factorial(n) for n in range(1, 8)])
    result = half.apply("fmuladd", rest, half - subtracted / 2) * 2
    return where(x < lowest, 0 - subtracted, result)


def exp(x: Expression) -> Expression:
    return _exp_minus(x, 0) if x.dtype == "float" else x.apply("exp")


def expm1(x: Expression) -> Expression:
    if x.dtype == "float":
        return _exp_minus(x, 1)
    return where(abs(x) < 1e-5, x + x * x / 2, exp(x) - 1)


def log(x: Expression) -> Expression:
    """With x = 2^k m and m near 1, it is k log(2) + 2 atanh((m - 1) / (m + 1))."""
    if x.dtype != "float":
        return x.apply("log")
    tiny = x < 2.0**-126
    bits = Expression("bitcast", "i32", where(tiny, x * 2.0**24, x))
    k = (bits - 0x3F3504F3).apply("ashr", 23)  # those are the bits of the square root of 1/2
    m = Expression("bitcast", "float", bits - k.apply("shl", 23))
    s = (m - 1) / (m + 1)
    series = s * _polynomial(s * s, [2 / n for n in (1, 3, 5, 7, 9)])
    result = (k.to("float") - where(tiny, 24.0, 0.0)).apply("fmuladd", math.log(2), series)
    special = where(x.compare("eq", 0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)


def log1p(x: Expression) -> Expression:
    rounded = x + 1
    exact = rounded.compare("eq", 1) | x.compare("eq", math.inf)
    return where(exact, x, log(rounded) * (x / (rounded - 1)))


def tanh(x: Expression) -> Expression:
    grown = expm1(2 * where(x > 20, 20, x))
    return grown / (grown + 2)


def sigmoid(x: Expression) -> Expression:
    return 1 / (1 + exp(-x))


def erf(x: Expression) -> Expression:
    """Abramowitz and Stegun's formula 7.1.26, which is right to 1.5e-7."""
    if x.dtype != "float":
        raise Unsupported("erf has no compiled form in float64")
    t = 1 / (1 + 0.3275911 * abs(x))
    series = _polynomial(t, [0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429])
    return (1 - series * exp(-x * x)).apply("copysign", x)
