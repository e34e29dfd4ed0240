"""The steps N, 2N, ... of --eval-every-steps and --keep-every-steps, each of which is a mark.

The weights of step N are those that have learned from no later step, which are the ones that
choose the next action. So a rollout passes each mark from its first step up to, but not including,
its end.
"""

from a3c.config.settings import Settings


class Grid:
    def __init__(self, every: int | None, start: int, limit: int | None) -> None:
        """There are no marks if `every` is None, and none beyond `limit`."""
        self._every, self._last, self._limit = every, start, limit

    def passed(self, steps: int) -> range:
        """Return the marks below `steps` that no earlier call has returned."""
        if not self._every:
            return range(0)
        end = min(steps, self._limit + 1) if self._limit else steps
        marks = range((self._last // self._every + 1) * self._every, end, self._every)
        self._last = marks[-1] if marks else self._last
        return marks


def spacings(settings: Settings) -> list[int]:
    """Return the N of each grid that the run has."""
    return [n for n in (settings.tester.eval_every_steps, settings.files.keep_every_steps) if n]
