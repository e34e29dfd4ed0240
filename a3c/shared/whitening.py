"""Whitening a layer's gradient, so that learning is as quick in every direction.

A layer's inputs are strongly correlated, and so are its errors. A few directions then make up
most of each gradient, and they limit the learning rate for all the others. Adam evens out single
weights only. This evens out directions, one axis of the weight at a time as in Shampoo (Gupta et
al. 2018), and leaves the size of the step to the optimizer.
"""

import contextlib
import math

import torch
from torch import Tensor

_LONGEST_AXIS = 320  # an axis costs its length squared at each step, and cubed at each refresh
_DECAY = 0.95
_DAMPING = 0.01  # of the mean variance, so that a direction with no signal is not blown up
_STEPS_PER_SAMPLE, _STEPS_PER_REFRESH = 2, 40


class Whitener:
    """For one weight. Its statistics are private and unsaved; a few steps rebuild them."""

    def __init__(self, shape: torch.Size) -> None:
        self._axes = [*_split(shape[0]), *_split(shape[1:].numel())]
        self.covariances = {
            axis: torch.zeros(length, length)
            for axis, length in enumerate(self._axes)
            if 1 < length <= _LONGEST_AXIS
        }
        self._roots: dict[int, Tensor] = {}
        self._steps = 0

    def __call__(self, gradient: Tensor) -> None:
        """Change the direction of a flat gradient in place, and keep its norm."""
        norm = math.sqrt(gradient.dot(gradient))
        if not 1e-12 < norm < 1e12:  # beyond these, squares leave float32's range
            return
        self._steps += 1
        warming_up = self._steps < _STEPS_PER_REFRESH
        if warming_up or self._steps % _STEPS_PER_SAMPLE == 0:
            self._sample(gradient / norm)
        early_refresh = warming_up and self._steps.bit_count() == 1  # steps 1, 2, 4...
        if early_refresh or self._steps % _STEPS_PER_REFRESH == 0:
            self._refresh()
        # Each turn moves the first axis to the end, so after the last the order is as before.
        x = gradient
        for axis, length in enumerate(self._axes):
            x = x.reshape(length, -1).T
            x = x @ self._roots[axis] if axis in self._roots else x
        x = x.reshape(-1)
        gradient.copy_(x.mul_(norm / math.sqrt(x.dot(x))))

    def _sample(self, x: Tensor) -> None:
        for axis, length in enumerate(self._axes):
            x = x.reshape(length, -1)
            if axis in self.covariances:
                self.covariances[axis].addmm_(x, x.T, beta=_DECAY)
            x = x.T

    def _refresh(self) -> None:
        for axis, covariance in self.covariances.items():
            damped = covariance / covariance.diagonal().mean()
            damped.diagonal().add_(_DAMPING)
            with contextlib.suppress(RuntimeError):  # if it does not converge, the last root stays
                variances, directions = torch.linalg.eigh(damped)
                self._roots[axis] = (
                    directions * variances.clamp(min=_DAMPING).rsqrt() @ directions.T
                )


def _split(length: int) -> list[int]:
    """A long axis as two. After a convolution these are the places and the channels."""
    inner = math.gcd(length, 32)
    return [length // inner, inner] if length > _LONGEST_AXIS else [length]
