"""When a test is due, and how many episodes the budget pays for."""

import math

from a3c.config.settings import TesterSettings
from a3c.models.checkpoint import Progress
from a3c.shared.model import SharedModel

_EXTRA_SECONDS, _EXTRA_STEPS = 2.0, 40_000  # the most that a short run gets beyond its budget


class Budget:
    """What tests may cost: seconds of one core, or env steps if `cores` is 0, so runs repeat."""

    def __init__(self, settings: TesterSettings, start: Progress, model: SharedModel, cores: int):
        self._settings, self._model, self._first_version = settings, model, model.version
        self.start, self._last, self._cores = start, start, cores
        self.spent, self.step_seconds = 0.0, [math.inf]  # an env step's time, in each round

    def allowance(self, now: Progress, part: float) -> float:
        """Return that part of the budget that the run has earned so far."""
        work = (now.seconds - self.start.seconds) * self._cores
        if not self._cores:  # a training step costs about two test steps, and an update fifty
            updates = self._model.version - self._first_version
            work = 2 * (now.steps - self.start.steps) + 50 * updates
        return part * self._settings.eval_budget * work

    def closing_allowance(self, now: Progress, part: float) -> float:
        """Like `allowance`, but a short run gets up to three times its whole budget."""
        extra = min(self.allowance(now, 3), _EXTRA_SECONDS if self._cores else _EXTRA_STEPS)
        return max(self.allowance(now, part), extra)

    def head_start(self, now: Progress) -> float:
        """Return what a run with a target may spend in advance."""
        return _EXTRA_SECONDS / 2 if self._cores else self.closing_allowance(now, 0) / 2

    def cost(self, steps: float) -> float:
        return steps * self.step_seconds[-1] if self._cores else steps

    def begin_if_due(self, now: Progress, allowance: float, length: float, pause: float) -> bool:
        """Return whether a test is due, and if so note its start. `length` is an episode's."""
        settings, last = self._settings, self._last
        steps, before = now.steps - self.start.steps, last.steps - self.start.steps
        waited, every = now.seconds - last.seconds, settings.eval_every_episodes
        if settings.has_schedule:
            due = waited >= (settings.eval_interval or math.inf)
            due |= bool(every and now.episodes // every > last.episodes // every)
        else:
            due = steps > 1.05 * before
            if self._cores:  # wait at least `pause` seconds, and at most a minute
                due = steps > before and waited >= (pause if due else 60)
            due &= settings.eval_budget * steps >= length  # the budget covers one episode
            due &= self.spent <= allowance or steps > 3 * before  # old overspending is forgiven
        if due:
            self._last, self.spent = now, min(self.spent, allowance)
        return due
