"""Whitening: a preconditioner that makes a layer learn equally fast in every direction.

A layer's inputs are strongly correlated, and so are its errors. A few directions then make up
most of each gradient, and they limit the learning rate for all the others. Adam rescales single
weights only. This multiplies each axis of the gradient by the inverse root of its covariance, as
Shampoo does (Gupta et al. 2018), and leaves the size of the step to the optimizer. It stays in
float32, because bfloat16's rounding would change the direction.
"""

import contextlib
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from a3c.compute.function import InPlace, compiled
from a3c.optim.transform import Transform, Update
from a3c.shared.memory import Fields

_MAX_AXIS = 320  # an axis costs its length squared at each step, and cubed at each refresh
_DECAY = 0.95
_DAMPING = 0.01  # of the mean variance, so that a direction with no signal is not blown up
_MIN_VARIANCE = 1e-20  # below it, the weight has had no gradient for a long time
_STEPS_PER_SAMPLE, _STEPS_PER_REFRESH = 2, 40
# The covariances change more slowly later in a run, so both intervals grow.
_STEPS_PER_SLOWDOWN, _MAX_SLOWDOWN = 2000, 4


class Matrix:
    """One weight, which lies at `place` in its group's gradient."""

    def __init__(self, name: str, shape: torch.Size, place: slice) -> None:
        self.name, self.place = name, place
        self.lengths = [*_split(shape[0]), *_split(shape[1:].numel())]
        self.whitened = {axis: n for axis, n in enumerate(self.lengths) if 1 < n <= _MAX_AXIS}


class Whiten(Transform):
    """Changes the direction of each matrix's gradient, and keeps its norm."""

    name = "whitening"

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        self._matrices = matrices
        self._axes = [(x.name, axis, n) for x in matrices for axis, n in x.whitened.items()]

    def fields(self) -> Fields:
        squares: Fields = {
            f"{name}/{kind}{axis}": ((length, length), "float32")
            for name, axis, length in self._axes
            for kind in ("covariance", "root")
        }
        return squares | {"steps": ((), "int64")}

    def initialize(self) -> None:
        # Another worker may use a root before the first refresh has written it.
        for name, axis, _ in self._axes:
            self.state[f"{name}/root{axis}"].fill_diagonal_(1)

    def saved_views(self) -> dict[str, Tensor]:
        squares = {field: x for field, x in self.state.items() if field != "steps"}
        return squares | {f"{x.name}/steps": self.state["steps"] for x in self._matrices}

    def __call__(self, update: Update) -> None:
        counter, gradient = self.state["steps"].numpy(), InPlace(update.gradient)
        counter[...] = steps = counter.item() + 1
        warming_up = steps < _STEPS_PER_REFRESH
        slowdown = min(max(steps // _STEPS_PER_SLOWDOWN, 1), _MAX_SLOWDOWN)
        if warming_up or steps % (slowdown * _STEPS_PER_SAMPLE) == 0:
            self._sample(gradient)
        early_refresh = warming_up and steps.bit_count() == 1  # steps 1, 2, 4...
        if early_refresh or steps % (slowdown * _STEPS_PER_REFRESH) == 0:
            self._refresh()
        self._whiten(gradient)

    @compiled
    def _whiten(self, gradients: Tensor) -> None:
        for matrix in self._matrices:
            x = gradient = gradients[matrix.place]
            norm, is_usable = _norm(gradient)
            # Each pass moves the first axis to the end, so after the last the order is restored.
            for axis, length in enumerate(matrix.lengths):
                x = x.reshape(length, -1).T
                x = x @ self.state[f"{matrix.name}/root{axis}"] if axis in matrix.whitened else x
            x = x.reshape(-1)
            gradient.lerp_(x * (norm / x.dot(x).sqrt()).where(is_usable, 0), is_usable.float())

    @compiled
    def _sample(self, gradients: Tensor) -> None:
        for matrix in self._matrices:
            norm, is_usable = _norm(gradients[matrix.place])
            x = gradients[matrix.place] * norm.reciprocal().where(is_usable, 0)
            for axis, length in enumerate(matrix.lengths):
                x = x.reshape(length, -1)
                if axis in matrix.whitened:
                    self.state[f"{matrix.name}/covariance{axis}"].addmm_(x, x.T, beta=_DECAY)
                x = x.T

    def _refresh(self) -> None:
        """Compute the roots anew. Those of one size go through each call together."""
        for size in {length for _, _, length in self._axes}:
            keys = [(name, axis) for name, axis, length in self._axes if length == size]
            damped = torch.stack([self.state[f"{name}/covariance{axis}"] for name, axis in keys])
            diagonals = damped.diagonal(0, 1, 2)
            scales = diagonals.mean(1)
            damped /= scales.clamp(min=_MIN_VARIANCE)[:, None, None]
            diagonals += _DAMPING
            with contextlib.suppress(RuntimeError):  # if it does not converge, the last roots stay
                variances, directions = torch.linalg.eigh(damped)
                # The floor keeps a root positive, whatever a race has left in the covariance.
                roots = directions * variances.clamp(min=_DAMPING).rsqrt()[:, None] @ directions.mT
                for (name, axis), root, scale in zip(keys, roots, scales.tolist(), strict=True):
                    if scale > _MIN_VARIANCE:
                        self.state[f"{name}/root{axis}"].copy_(root)


def _norm(x: Tensor) -> tuple[Tensor, Tensor]:
    """The norm, and whether it is in the range where float32 can hold the squares."""
    norm = x.dot(x).sqrt()
    return norm, (norm > 1e-12) & (norm < 1e12)


def _split(length: int) -> list[int]:
    """Split a long axis in two. After a convolution, these are the positions and the channels."""
    inner = math.gcd(length, 32)
    return [length // inner, inner] if length > _MAX_AXIS else [length]
