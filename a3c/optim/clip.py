"""Clipping a gradient by its norm, and scaling it."""

from a3c.optim.transform import Transform, Update


class ClipNorm(Transform):
    def __init__(self, max_norm: float) -> None:
        self._max_norm = max_norm

    def __call__(self, update: Update) -> None:
        if update.norm > self._max_norm:
            update.gradient.mul_(self._max_norm / update.norm)


class Scale(Transform):
    def __init__(self, factor: float) -> None:
        self._factor = factor

    def __call__(self, update: Update) -> None:
        update.gradient.mul_(self._factor)
        update.norm *= self._factor
