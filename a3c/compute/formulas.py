"""Torch's element-wise operations. Each takes torch's own arguments, under their names."""

from collections.abc import Callable
from typing import Any

from a3c.compute import expressions as e
from a3c.compute.expressions import Expression, where

Formulas = dict[str, Callable[..., Any]]


def _power(x: Any, exponent: Any) -> Expression:
    if isinstance(exponent, Expression) or exponent not in (0, 0.5, 1, 2, 3, -1, -2):
        base, exponent = e.promoted(x, exponent)
        return base.apply("pow", exponent)
    if exponent == 0.5:
        return Expression("sqrt", x.dtype, x)
    result = e.constant(1, x.dtype)
    for _ in range(int(abs(exponent))):
        result = result * x
    return 1 / result if exponent < 0 else result


def _softplus(x: Expression, beta: float = 1, threshold: float = 20) -> Expression:
    return where(x * beta > threshold, x, e.log1p(e.exp(x * beta)) / beta)


def _softplus_backward(g: Expression, x: Expression, beta: float, threshold: float) -> Expression:
    return where(x * beta > threshold, g, g * e.sigmoid(x * beta))


def _nan_to_num(
    x: Expression, nan: float | None = None, posinf: Any = None, neginf: Any = None
) -> Expression:
    largest = 3.4028234663852886e38 if x.dtype == "float" else 1.7976931348623157e308
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return where(e.is_nan(x), nan or 0, where(x > largest, high, where(x < -largest, low, x)))


def _rounding(operation: str) -> Callable[[Expression], Expression]:
    return lambda x: x.apply(operation) if x.dtype in e.FLOATS else x


def _comparison(relation: str) -> Callable[[Expression, Any], Expression]:
    return lambda a, b: a.compare(relation, b)


# Their tensors are first converted to the type of the result.
ARITHMETIC: Formulas = {
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b, alpha=1: b - a * alpha,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": lambda x: -x,
    "abs": abs,
    "sgn": e.sign,
    "sign": e.sign,
    "reciprocal": lambda x: 1 / x,
    "addcmul": lambda a, b, c, value=1: a + b * value * c,
    "addcdiv": lambda a, b, c, value=1: a + b * value / c,
    "lerp": lambda a, b, weight: a + (b - a) * weight,
    "pow": _power,
    "sqrt": lambda x: x.apply("sqrt"),
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "exp": e.exp,
    "expm1": e.expm1,
    "log": e.log,
    "log1p": e.log1p,
    "erf": e.erf,
    "sin": lambda x: x.apply("sin"),
    "cos": lambda x: x.apply("cos"),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "round": _rounding("rint"),
    "minimum": e.minimum,
    "maximum": e.maximum,
    "clamp": e.clamp,
    "clamp_min": e.maximum,
    "clamp_max": e.minimum,
    "nan_to_num": _nan_to_num,
    "tanh": e.tanh,
    "tanh_backward": lambda g, y: g * (1 - y * y),
    "sigmoid": e.sigmoid,
    "sigmoid_backward": lambda g, y: g * (1 - y) * y,
    "relu": lambda x: where(x < 0, 0, x),
    "threshold_backward": lambda g, x, threshold: where(x.compare("le", threshold), 0, g),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "leaky_relu_backward": lambda g, x, slope, _: where(x > 0, g, g * slope),
    "softplus": _softplus,
    "softplus_backward": _softplus_backward,
}
# These get their tensors as they are.
SELECTING: Formulas = {
    **{x: _comparison(x) for x in ("eq", "ne", "lt", "le", "gt", "ge")},
    "isnan": e.is_nan,
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, e.constant(value, x.dtype), x),
    "logical_and": lambda a, b: a.to("i1") & b.to("i1"),
    "logical_or": lambda a, b: a.to("i1") | b.to("i1"),
    "logical_not": lambda x: x.compare("eq", False),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "bitwise_xor": lambda a, b: a.apply("xor", b),
    "bitwise_not": lambda x: x.apply("xor", True if x.dtype == "i1" else -1),
    "copy": lambda _, source, non_blocking=False: source,
    "fill": lambda _, value: value,
    "zero": lambda _: 0,
    # The keywords of the following say how the result is stored, which its place shows.
    **dict.fromkeys(("clone", "_to_copy"), lambda x, **_: x),
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), lambda *_, **__: 0),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda *_, **__: 1),
    **dict.fromkeys(("full", "full_like", "new_full", "scalar_tensor"), lambda *x, **_: x[-1]),
}
