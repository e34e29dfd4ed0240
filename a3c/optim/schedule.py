"""The learning-rate schedule."""

import math
from collections.abc import Container

from a3c.config.learning import OptimizerSettings
from a3c.optim.transform import Transform, Update
from a3c.shared.memory import SharedBlock

_WARMUP_FACTOR = 0.02  # at the first step
FINAL_FACTOR = 0.1  # at the end of the cooldown
COOLDOWN = 0.25  # the share of a run with a known end over which the rate falls


class Schedule(Transform):
    """The learning rate times a warm-up, annealing, a decay and a cooldown.

    `steps` includes --schedule-start, apart from those of `expect_end`. Annealing counts only the
    run's own steps.
    """

    def __init__(self, settings: OptimizerSettings, workers: int, rules: Container[str]) -> None:
        self._settings, self._workers = settings, workers
        self._decay_steps = settings.decay_steps if "lr-decay" in rules else None
        self._cools_down = "lr-cooldown" in rules
        self._block = SharedBlock({"end": ((), "float64")})

    def expect_end(self, steps: float | None) -> None:
        """Tell every process at which step the run will end, or with None that it is unknown."""
        self._block["end"][...] = steps + self._settings.schedule_start if steps else 0

    def lr(self, steps: int) -> float:
        settings, lr = self._settings, self._settings.lr
        if settings.ramp_steps:
            lr *= min(_WARMUP_FACTOR + steps / self._workers / settings.ramp_steps, 1)
        return lr * self.decay(steps)

    def decay(self, steps: int) -> float:
        """The product of the factors that fall over the run."""
        factor = 1.0
        if self._settings.anneal_steps:
            done = (steps - self._settings.schedule_start) / self._settings.anneal_steps
            factor *= 1 - (1 - self._settings.anneal_to) * min(max(done, 0), 1)
        if self._decay_steps:
            factor /= math.sqrt(1 + steps / self._decay_steps)
        return factor * self.cooldown(steps) if self._cools_down else factor

    def cooldown(self, steps: int) -> float:
        """A factor that falls shortly before the end, to take noise out of the last weights."""
        return min(max((1 - self.progress(steps)) / COOLDOWN, FINAL_FACTOR), 1)

    def progress(self, steps: int) -> float:
        """The share of the run that has passed, or 0 if its end is unknown."""
        return steps / (float(self._block["end"]) or math.inf)

    def __call__(self, update: Update) -> None:
        update.lr = self.lr(update.steps)
