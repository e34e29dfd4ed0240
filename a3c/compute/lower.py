"""Turns a recording of torch's operations into steps."""

from typing import Any

from a3c.compute import expressions as e
from a3c.compute import indexing, reductions
from a3c.compute.expressions import View
from a3c.compute.formulas import ARITHMETIC, SELECTING
from a3c.compute.record import Call, Place, Recording, Unsupported
from a3c.compute.steps import Rules, Steps
from a3c.compute.trees import leaves, map_leaves


def lower(recording: Recording) -> tuple[Steps, list[View]]:
    """Return the steps, and a contiguous view of each result.

    Raises:
        Unsupported: if an operation has arguments that its rule does not know.
    """
    steps = Steps(recording.storages)
    for call in recording.calls:
        try:
            _lower_call(steps, call)
        except (TypeError, AttributeError) as error:
            raise Unsupported(f"this use of {call.name} has no compiled form") from error
    results = [steps.keep(_view(x)) for x in leaves(recording.results) if isinstance(x, Place)]
    return steps, results


def _view(x: Any) -> Any:
    return View(x.storage, x.offset, x.shape, x.strides, x.dtype) if isinstance(x, Place) else x


def _lower_call(steps: Steps, call: Call) -> None:
    args, kwargs, out = map_leaves(_view, (call.args, call.kwargs, call.outputs))
    if call.name in _RULES:
        _RULES[call.name](steps, out, *args, **kwargs)
    elif call.name in SELECTING:
        steps.assign(out, SELECTING[call.name](*args, **kwargs))
    else:
        # An in-place operation computes in its widest operand's type, even into a narrower one.
        wide = [x for x in args if isinstance(x, View) and x.shape]
        dtype = e.promoted(out, *wide, 0)[0].dtype
        args = [x.to(dtype) if isinstance(x, View) else x for x in args]
        steps.assign(out, ARITHMETIC[call.name](*args, **kwargs))


def _empty(*_: Any, **__: Any) -> None:
    pass


def _copy_each(s: Steps, _: None, targets: list[View], sources: list[View]) -> None:
    for target, source in zip(targets, sources, strict=True):
        s.assign(target, source)


def _product(s: Steps, out: View, a: View, b: View) -> None:
    s.product(out, a, b)


def _add_product(
    s: Steps, out: View, start: View, a: View, b: View, beta: float = 1, alpha: float = 1
) -> None:
    product = s.product(s.new(out.shape, out.dtype), a, b) * alpha
    s.assign(out, product + start * beta if beta else product)


def _dot(s: Steps, out: View, a: View, b: View) -> None:
    s.reduce("sum", a * b, [-1], out)


def _adam(s: Steps, _: None, *tensors: list[View], lr: View, amsgrad: bool, **options: Any) -> None:
    """For the one flat tensor that `torch_internals.fused_adam` steps."""
    (weights,), (gradient,), (mean,), (square,), largest, (count,) = tensors
    if options["weight_decay"] or options["maximize"]:
        raise Unsupported("only plain Adam has a compiled form")
    betas = options["beta1"], options["beta2"]
    bias, square_bias = (1 - e.constant(x, "double").apply("pow", count) for x in betas)
    size, root = s.keep((lr / bias).to("float")), s.keep(square_bias.apply("sqrt").to("float"))
    s.assign(mean, mean + (gradient - mean) * (1 - betas[0]))
    s.assign(square, square * betas[1] + gradient * (1 - betas[1]) * gradient)
    if amsgrad:
        square = s.assign(largest[0], e.maximum(largest[0], square))
    s.assign(weights, weights - size * mean / (square.apply("sqrt") / root + options["eps"]))


_RULES: Rules = {
    "_fused_adam": _adam,
    "empty": _empty,
    "empty_like": _empty,
    "empty_strided": _empty,
    "new_empty": _empty,
    "new_empty_strided": _empty,
    "_foreach_copy": _copy_each,
    "mm": _product,
    "bmm": _product,
    "addmm": _add_product,
    "baddbmm": _add_product,
    "mv": _dot,
    "dot": _dot,
    **indexing.RULES,
    **reductions.RULES,
}
KNOWN = _RULES.keys() | ARITHMETIC.keys() | SELECTING.keys()
