"""The learning rate over a run."""

import math

from a3c.config.settings import OptimizerSettings
from a3c.optim.transform import Transform, Update
from a3c.shared.memory import SharedBlock

_FIRST_SHARE, _FINAL_SHARE = 0.02, 0.1
_COOLDOWN = 0.25  # of a run whose end is known


class Schedule(Transform):
    """The product of a ramp, a linear anneal and a decay. Its one clock is the run's steps."""

    def __init__(self, settings: OptimizerSettings, workers: int) -> None:
        self._settings, self._workers = settings, workers
        self._block = SharedBlock({"end": ((), "float64")})

    def expect_end(self, steps: float | None) -> None:
        """For every process. A last fall of the rate takes the noise out of the final weights."""
        self._block["end"][...] = steps or 0

    def lr(self, steps: int) -> float:
        settings, lr = self._settings, self._settings.lr
        if settings.ramp_steps:
            lr *= min(_FIRST_SHARE + steps / self._workers / settings.ramp_steps, 1)
        return lr * self.decay(steps)

    def decay(self, steps: int) -> float:
        settings, share = self._settings, 1.0
        if settings.anneal_steps:
            share *= 1 - (1 - _FINAL_SHARE) * min(steps / settings.anneal_steps, 1)
        if settings.decay_steps:
            share /= math.sqrt(1 + steps / settings.decay_steps)
            share *= self.cooling(steps)
        return share

    def cooling(self, steps: int) -> float:
        """1 until the last part of a run whose end is known."""
        end = float(self._block["end"]) or math.inf
        return min(max((1 - steps / end) / _COOLDOWN, _FINAL_SHARE), 1)

    def __call__(self, update: Update) -> None:
        update.lr = self.lr(update.steps)
