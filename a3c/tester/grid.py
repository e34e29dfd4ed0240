"""Steps N, 2N, ...: the same in every run, however long its rollouts are.

The weights of step N are those that have learned from no later step: the ones that choose the
next action. So a rollout passes each mark from its first step up to, but not including, its end.
"""

from a3c.config.settings import Settings


class Grid:
    def __init__(self, every: int | None, start: int, limit: int | None) -> None:
        """With no `every` it has no marks. The last rollout may overshoot `limit`; marks do not."""
        self._every, self._last, self._limit = every, start, limit

    def passed(self, steps: int) -> range:
        """The marks below `steps` that no earlier call has given."""
        if not self._every:
            return range(0)
        end = min(steps, self._limit + 1) if self._limit else steps
        marks = range((self._last // self._every + 1) * self._every, end, self._every)
        self._last = marks[-1] if marks else self._last
        return marks


def spacings(settings: Settings) -> list[int]:
    """Of the grids that this run has."""
    return [n for n in (settings.tester.eval_every_steps, settings.files.keep_every_steps) if n]
