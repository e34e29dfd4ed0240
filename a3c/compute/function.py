"""Decides when a function is compiled, and keeps watch over it afterwards.

A function that is given to a `Compiler` must be pure, apart from writing tensors in place:

- Whatever changes between calls is an argument, or lies in a tensor that stays the same object.
  Any other Python value is fixed when the function is recorded.
- It never reads a tensor's values in Python, so it has no `.item()` and no `if` on a tensor.

Its arguments may lie in dicts, lists and tuples. A NumPy array reaches it as a tensor. A float
reaches it as a float or as a tensor with no axes, so it must work with both. Any other argument,
such as a bool, must be hashable, and each value of it is compiled apart, as each shape is.

Every change of path happens at a fixed count of calls. So a run repeats exactly, however long
compiling takes and whatever the cache holds.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from a3c.compute.lower import KNOWN
from a3c.compute.program import Program
from a3c.compute.record import Place, Recording, Unsupported, record
from a3c.compute.trees import map_leaves
from a3c.errors import describe

Result = TypeVar("Result")

# By this many calls, torch's overhead has cost about as much as compiling will.
PATIENCE = 100
_MAX_VARIANTS = 32  # of one function, which differ in shapes or in fixed arguments
_MAX_MISMATCHES = 3  # one alone can be rounding, which tips a ReLU or an argmax the other way
_AUDIT_FACTOR = 4  # the function is recorded again each time that its calls have grown so much


class Compiler:
    """Wraps the functions of one process or policy, and notes why any of them stays in torch.

    Args:
        patience: the call at which a function is recorded. It is compiled in the background, and
            used from twice that count. None leaves every function in torch.
        device: where arrays are put when a function runs in torch.
    """

    def __init__(self, patience: int | None = PATIENCE, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.patience = patience if self.device.type == "cpu" else None
        self.failures: list[str] = []

    def __call__(self, function: Callable[..., Result]) -> Callable[..., Result]:
        return _Function(function, self)

    def as_tensor(self, x: Any) -> Any:
        return torch.from_numpy(x).to(self.device) if isinstance(x, np.ndarray) else x


class _Function:
    def __init__(self, function: Callable[..., Any], compiler: Compiler) -> None:
        self._function, self._compiler = function, compiler
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        self._lock = threading.Lock()  # a program has one set of arrays for all callers
        self._has_failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code belongs to one process and one set of tensors, so a copy starts afresh."""
        return _Function, (self._function, self._compiler)

    def __call__(self, *args: Any) -> Any:
        patience = self._compiler.patience
        if patience is not None and not self._has_failed:
            key: list[Any] = [torch.is_grad_enabled()]
            values: list[Any] = []
            _flatten(args, key, values)
            with self._lock:
                variant = self._variants.get(signature := tuple(key))
                if variant is None and len(self._variants) < _MAX_VARIANTS:
                    variant = self._variants[signature] = _Variant(patience)
                if variant is not None:
                    variant.calls += 1
                    if variant.calls == variant.next_review:
                        self._review(variant, args)
                    if variant.program:
                        return variant.run(variant.program, values)
        return self._function(*map_leaves(self._compiler.as_tensor, args))

    def _review(self, variant: "_Variant", args: Any) -> None:
        try:
            has_gradients = torch.is_grad_enabled()
            with torch.inference_mode(False), torch.set_grad_enabled(has_gradients):
                variant.review(record(self._function, map_leaves(_own_tensor, args), KNOWN))
        # If the fault is in the function itself, the call in torch that follows raises it.
        except Exception as error:
            reason = str(error) if isinstance(error, Unsupported) else describe(error)
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            self._compiler.failures.append(f"{name} runs in torch, not compiled: {reason}")
            self._has_failed, self._variants, variant.program = True, {}, None


class _Variant:
    """A function with one set of shapes, on its way from torch to machine code."""

    def __init__(self, patience: int) -> None:
        self.calls, self.next_review = 0, patience
        self.program: Program | None = None  # once it has been checked
        self._compiling: Future[Program] | None = None
        self._signature, self._mismatches = "", 0

    def review(self, recording: Recording) -> None:
        """Start compiling, or check the result, or make sure that the function is unchanged."""
        if self._compiling is None:
            self._signature, self._results = recording.signature(), _builder(recording.results)
            thread = ThreadPoolExecutor(1, "a3c compiler")
            self._compiling = thread.submit(Program, recording)
            thread.shutdown(wait=False)
            self.next_review = 2 * self.calls
        elif recording.signature() != self._signature:
            raise Unsupported("it uses a changing value that is neither a tensor nor an argument")
        elif self.program or self._compiling.result().agrees_with(recording):
            self.program, self.next_review = self._compiling.result(), _AUDIT_FACTOR * self.calls
        else:
            self._mismatches, self.next_review = self._mismatches + 1, self.calls + 1
            if self._mismatches == _MAX_MISMATCHES:
                raise Unsupported("the compiled code does not give torch's results")

    def run(self, program: Program, values: list[Any]) -> Any:
        for array, x in zip(program.arguments, values, strict=True):
            array[...] = x
        program.run()
        return self._results(iter(program.results))


def _flatten(items: Any, key: list[Any], values: list[Any]) -> None:
    """Sort the arguments into what selects a variant, and what that variant is given."""
    for x in items:
        if isinstance(x, np.ndarray):
            key += x.shape, x.dtype
            values.append(x)
        elif isinstance(x, float):
            key.append(float)
            values.append(x)
        elif isinstance(x, (tuple, list)):
            key += type(x), len(x)
            _flatten(x, key, values)
        elif isinstance(x, dict):
            key += dict, tuple(x)
            _flatten(x.values(), key, values)
        elif isinstance(x, Tensor):
            array = x.numpy()
            key += array.shape, array.dtype
            values.append(array)
        else:
            key += type(x), x


def _own_tensor(x: Any) -> Any:
    if isinstance(x, float):
        return torch.tensor(x, dtype=torch.float32)
    if isinstance(x, np.ndarray | Tensor):
        return torch.tensor(np.array(x if isinstance(x, np.ndarray) else x.numpy(), order="C"))
    return x


def _builder(form: Any) -> Callable[[Any], Any]:
    """From an iterator over a program's arrays to new tensors, in the form that was recorded."""
    if isinstance(form, Place):
        return lambda arrays: torch.from_numpy(next(arrays).copy())
    if isinstance(form, dict):
        named = [(name, _builder(x)) for name, x in form.items()]
        return lambda arrays: {name: build(arrays) for name, build in named}
    if isinstance(form, tuple | list):
        parts, join = [_builder(x) for x in form], getattr(form, "_make", type(form))
        return lambda arrays: join([build(arrays) for build in parts])
    return lambda _: form
