"""Lowers the operations that sum or compare along axes, softmax and LayerNorm among them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from a3c.compute import expressions as e
from a3c.compute.expressions import Expression, View, where
from a3c.compute.record import Unsupported
from a3c.compute.steps import Rules, Steps
from a3c.compute.trees import leaves

Axes = Sequence[int] | int | None


def _axes(x: View, dim: Axes) -> Sequence[int]:
    return [dim] if isinstance(dim, int) else dim or range(len(x.shape))


def _count(x: View, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes) if x.shape else 1


def _write(s: Steps, out: View, reduced: Expression, like: View) -> None:
    """Assign a value whose reduced axes have length 1, as in `like`, whether `out` has them."""
    strides = iter(y for x, y in zip(out.shape, out.strides, strict=True) if x != 1)
    s.assign(
        out.arranged(like.shape, [0 if x == 1 else next(strides) for x in like.shape]), reduced
    )


def _reduction(kind: str) -> Callable[..., None]:
    def rule(s: Steps, out: View, x: View, dim: Axes = None, *_: bool, dtype: Any = None) -> None:
        s.reduce(kind, x.to(out.dtype), _axes(x, dim), out)

    return rule


def _position(s: Steps, out: View, x: View, extreme: View, axis: int) -> None:
    """The first place of the extreme value, or of NaN."""
    length, is_extreme = x.shape[axis], x.compare("eq", extreme) | e.is_nan(x)
    s.reduce("min", where(is_extreme, s.counting(length, axis, len(x.shape)), length), [axis], out)


def _extreme(kind: str) -> Callable[..., None]:
    def rule(s: Steps, out: Any, x: View, dim: int | None = None, keepdim: bool = False) -> None:
        if dim is None:
            s.reduce(kind, x, _axes(x, None), out)
        else:
            _position(s, out[1], x, s.reduce(kind, x, [dim], out[0]), dim)

    return rule


def _extreme_position(kind: str) -> Callable[..., None]:
    def rule(s: Steps, out: View, x: View, dim: int, keepdim: bool = False) -> None:
        _position(s, out, x, s.reduce(kind, x, [dim]), dim)

    return rule


def _mean(s: Steps, out: View, x: View, dim: Axes = None, *_: bool, dtype: Any = None) -> None:
    total = s.reduce("sum", x.to(out.dtype), _axes(x, dim))
    _write(s, out, total / _count(x, _axes(x, dim)), total)


def _moments(s: Steps, x: View, axes: Sequence[int], correction: float) -> tuple[View, View]:
    mean = s.keep(s.reduce("sum", x, axes) / _count(x, axes))
    squares = s.reduce("sum", (x - mean) * (x - mean), axes)
    return s.keep(squares / max(_count(x, axes) - correction, 0)), mean


def _spread(is_root: bool) -> Callable[..., None]:
    def rule(
        s: Steps, out: Any, x: View, dim: Axes = None, correction: Any = None, keepdim: bool = False
    ) -> None:
        variance, mean = _moments(s, x, _axes(x, dim), 1 if correction is None else correction)
        values = variance.apply("sqrt") if is_root else variance, mean
        for target, value in zip(leaves(out), values, strict=False):
            _write(s, target, value, mean)

    return rule


def _norm(s: Steps, out: View, x: View, order: float = 2, dim: Axes = None, *_: bool) -> None:
    if order != 2:
        raise Unsupported("only the Euclidean norm has a compiled form")
    squares = s.reduce("sum", x * x, _axes(x, dim))
    _write(s, out, squares.apply("sqrt"), squares)


def _cumsum(s: Steps, out: View, x: View, dim: int, dtype: Any = None) -> None:
    dim, axes, length = dim % len(x.shape), len(x.shape) + 1, x.shape[dim]
    s.limit_pairs(length * length)
    later = s.counting(length, dim + 1, axes) > s.counting(length, dim, axes)
    s.reduce("sum", where(later, 0, x.unsqueeze(dim).to(out.dtype)), [dim + 1], out)


def _logsumexp(s: Steps, out: View, x: View, dim: Axes, keepdim: bool = False) -> None:
    largest = s.reduce("max", x, _axes(x, dim))
    shift = where(abs(largest).compare("eq", math.inf), 0, largest)
    total = s.reduce("sum", e.exp(x - shift), _axes(x, dim))
    _write(s, out, e.log(total) + shift, total)


def _softmax(s: Steps, out: View, x: View, dim: int, _: bool) -> None:
    weights = s.keep(e.exp(x - s.reduce("max", x, [dim])))
    s.assign(out, weights / s.reduce("sum", weights, [dim]))


def _softmax_backward(s: Steps, out: View, g: View, y: View, dim: int, _: Any) -> None:
    s.assign(out, y * (g - s.reduce("sum", g * y, [dim])))


def _log_softmax(s: Steps, out: View, x: View, dim: int, _: bool) -> None:
    shifted = x - s.reduce("max", x, [dim])
    s.assign(out, shifted - s.keep(e.log(s.reduce("sum", e.exp(shifted), [dim]))))


def _log_softmax_backward(s: Steps, out: View, g: View, y: View, dim: int, _: Any) -> None:
    s.assign(out, g - e.exp(y) * s.reduce("sum", g, [dim]))


def _layer_norm(
    s: Steps, out: Any, x: View, shape: list[int], weight: Any, bias: Any, epsilon: float
) -> None:
    variance, mean = _moments(s, x, range(-len(shape), 0), 0)
    scale = s.assign(out[2], 1 / (variance + epsilon).apply("sqrt"))
    y = (x - s.assign(out[1], mean)) * scale * (weight or 1)
    s.assign(out[0], y + bias if bias else y)


def _layer_norm_backward(
    s: Steps, out: Any, g: View, x: View, shape: Any, mean: View, scale: View, weight: Any, *_: Any
) -> None:
    inner, outer = range(-len(shape), 0), range(len(x.shape) - len(shape))
    normed, weighted = (x - mean) * scale, g * (weight or 1)
    if out[0]:
        level, slope = (s.reduce("sum", y, inner) for y in (weighted, weighted * normed))
        s.assign(out[0], (weighted - (level + normed * slope) * (1 / math.prod(shape))) * scale)
    for target, terms in (out[1], g * normed), (out[2], g):
        if target:
            s.reduce("sum", terms, outer, target)


def _reduced_loss(s: Steps, out: View, errors: Expression, like: View, reduction: int) -> None:
    """Torch numbers the reductions: 0 is none, 1 the mean and 2 the sum."""
    if reduction:
        total = s.reduce("sum", errors, _axes(like, None)).arranged((), ())
        errors = total / math.prod(like.shape) if reduction == 1 else total
    s.assign(out, errors)


def _huber(s: Steps, out: View, a: View, b: View, reduction: int = 1, beta: float = 1.0) -> None:
    size = abs(a - b)
    errors = where(size < beta, 0.5 * size * size / beta, size - 0.5 * beta)
    _reduced_loss(s, out, errors, a, reduction)


def _huber_backward(
    s: Steps, out: View, g: View, a: View, b: View, reduction: int, beta: float
) -> None:
    slope = e.clamp((a - b) / beta, -1, 1) if beta else e.sign(a - b)
    s.assign(out, g * slope / (math.prod(out.shape) if reduction == 1 else 1))


RULES: Rules = {
    "sum": _reduction("sum"),
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "any": _reduction("max"),
    "all": _reduction("min"),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "argmax": _extreme_position("max"),
    "argmin": _extreme_position("min"),
    **dict.fromkeys(("var", "var_mean"), _spread(is_root=False)),
    **dict.fromkeys(("std", "std_mean"), _spread(is_root=True)),
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "cumsum": _cumsum,
    "logsumexp": _logsumexp,
    "_softmax": _softmax,
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax": _log_softmax,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "smooth_l1_loss": _huber,
    "smooth_l1_loss_backward": _huber_backward,
}
