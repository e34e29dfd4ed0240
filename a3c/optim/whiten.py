"""Whitening: a preconditioner that makes a layer learn equally fast in every direction.

A layer's inputs are strongly correlated, and so are its errors. A few directions then make up
most of each gradient, and they limit the learning rate for all the others. Adam rescales single
weights only. This multiplies each axis of the gradient by the inverse root of its covariance, as
Shampoo does (Gupta et al. 2018), and leaves the size of the step to the optimizer. It stays in
float32, because bfloat16's rounding would change the direction.
"""

import contextlib
import math

import torch
from torch import Tensor

from a3c.optim.transform import Transform, Update
from a3c.shared.memory import Fields

_MAX_AXIS = 320  # an axis costs its length squared at each step, and cubed at each refresh
_DECAY = 0.95
_DAMPING = 0.01  # of the mean variance, so that a direction with no signal is not blown up
_STEPS_PER_SAMPLE, _STEPS_PER_REFRESH = 2, 40
# The covariances change more slowly later in a run, so both intervals grow.
_STEPS_PER_SLOWDOWN, _MAX_SLOWDOWN = 2000, 4


class Whiten(Transform):
    """Changes the direction of one weight's gradient, and keeps its norm."""

    name = "whitening"

    def __init__(self, weight: str, shape: torch.Size, place: slice) -> None:
        self._weight, self._place = weight, place
        self._lengths = [*_split(shape[0]), *_split(shape[1:].numel())]
        self._whitened = {axis: n for axis, n in enumerate(self._lengths) if 1 < n <= _MAX_AXIS}

    def fields(self) -> Fields:
        matrices: Fields = {
            f"{kind}{axis}": ((length, length), "float32")
            for axis, length in self._whitened.items()
            for kind in ("covariance", "root")
        }
        return matrices | {"steps": ((), "int64")}

    def initialize(self) -> None:
        # Another worker may use a root before the first refresh has written it.
        for axis in self._whitened:
            self.state[f"root{axis}"].fill_diagonal_(1)

    def saved_views(self) -> dict[str, Tensor]:
        return {f"{self._weight}/{field}": x for field, x in self.state.items()}

    def __call__(self, update: Update) -> None:
        gradient = update.gradient[self._place]
        norm = math.sqrt(gradient.dot(gradient))
        if not 1e-12 < norm < 1e12:  # beyond these, squares leave float32's range
            return
        steps = int(self.state["steps"].add_(1))
        warming_up = steps < _STEPS_PER_REFRESH
        slowdown = min(max(steps // _STEPS_PER_SLOWDOWN, 1), _MAX_SLOWDOWN)
        if warming_up or steps % (slowdown * _STEPS_PER_SAMPLE) == 0:
            self._sample(gradient / norm)
        early_refresh = warming_up and steps.bit_count() == 1  # steps 1, 2, 4...
        if early_refresh or steps % (slowdown * _STEPS_PER_REFRESH) == 0:
            self._refresh()
        # Each pass moves the first axis to the end, so after the last the order is restored.
        x = gradient
        for axis, length in enumerate(self._lengths):
            x = x.reshape(length, -1).T
            x = x @ self.state[f"root{axis}"] if axis in self._whitened else x
        x = x.reshape(-1)
        gradient.copy_(x.mul_(norm / math.sqrt(x.dot(x))))

    def _sample(self, x: Tensor) -> None:
        for axis, length in enumerate(self._lengths):
            x = x.reshape(length, -1)
            if axis in self._whitened:
                self.state[f"covariance{axis}"].addmm_(x, x.T, beta=_DECAY)
            x = x.T

    def _refresh(self) -> None:
        for axis in self._whitened:
            covariance = self.state[f"covariance{axis}"]
            damped = covariance / covariance.diagonal().mean()
            damped.diagonal().add_(_DAMPING)
            with contextlib.suppress(RuntimeError):  # if it does not converge, the last root stays
                variances, directions = torch.linalg.eigh(damped)
                # The floor keeps the root positive, whatever a race has left in the covariance.
                root = directions * variances.clamp(min=_DAMPING).rsqrt() @ directions.T
                self.state[f"root{axis}"].copy_(root)


def _split(length: int) -> list[int]:
    """Split a long axis in two. After a convolution, these are the positions and the channels."""
    inner = math.gcd(length, 32)
    return [length // inner, inner] if length > _MAX_AXIS else [length]
