"""When a test is due, and with how many games it begins. docs/training.md has the rules."""

from a3c.config.settings import TesterSettings
from a3c.models.checkpoint import Progress

_GROWTH = 0.05  # in steps, between two tests
_MAX_PAUSE = 60.0
_FAR_SHARE = 0.25  # of the budget, while a target is far
_HEAD_START = 1.0  # seconds of testing for a target, since an easy one is met before any are earned
_SHARPNESS = 4  # the power of the closeness by which the rest is released
# Tests that overran the budget are forgiven once the run is this many times as old.
_FAR_PARDON, _NEAR_PARDON = 2.0, 1.5
_MARKUP = 1.5  # on a test's cost, which leaves some of the budget for the one that confirms


class Schedule:
    def __init__(self, settings: TesterSettings, start: Progress, pause: float | None) -> None:
        """Tests are at least `pause` seconds apart. With None it never looks at the clock."""
        self._settings, self._start, self._pause = settings, start, pause
        self._last = start
        self._spent = self._ended_at = self._game_cost = self._last_cost = 0.0

    def episodes_due(self, now: Progress, work: float, closeness: float | None) -> int:
        """0 if no test is due. `work` is what the run's cores have had to give so far."""
        settings, last, full = self._settings, self._last, self._settings.eval_episodes
        interval, every = settings.eval_interval, settings.eval_every_episodes
        if settings.has_schedule:
            by_time = interval and now.seconds - last.seconds >= interval
            by_episodes = every and now.episodes // every > last.episodes // every
            return full if by_time or by_episodes else 0
        usual = allowed = settings.eval_budget * work
        pardon, share = _FAR_PARDON, 0.0
        if closeness is not None:
            nearness = closeness**_SHARPNESS
            pardon += (_NEAR_PARDON - _FAR_PARDON) * nearness
            share = settings.eval_budget * settings.eval_boost * nearness
            usual *= _FAR_SHARE
            # For the test that confirms the target. Long games must not leave none to find it.
            reserve = min(full * self._game_cost, usual)
            allowed = max(usual, share * work - reserve)
            if self._pause is not None:
                usual, allowed = usual + _HEAD_START, allowed + _HEAD_START
        is_in_debt = self._spent > allowed and work < pardon * self._ended_at
        # Near a target, older tests must not delay the one that ends the run.
        last_is_paid = share * (work - self._ended_at) > _MARKUP * self._last_cost
        if (is_in_debt and not last_is_paid) or not self._has_moved_on(now):
            return 0
        self._spent = min(self._spent, allowed)  # one long test must not silence the tester
        affordable = int((usual - self._spent) / self._game_cost) if self._game_cost else 0
        return min(max(affordable, settings.routine_episodes or full), full)

    def _has_moved_on(self, now: Progress) -> bool:
        last = self._last
        grown = now.steps - last.steps > _GROWTH * (last.steps - self._start.steps)
        if self._pause is None:
            return grown
        waited = now.seconds - last.seconds
        return waited >= (self._pause if grown else _MAX_PAUSE) and now.steps > last.steps

    def begin(self, now: Progress) -> None:
        self._last, self._last_cost = now, 0.0

    def charge(self, cost: float, games: int, work: float) -> None:
        """`cost` is in the units of `work`."""
        self._spent += cost
        self._last_cost += cost
        self._game_cost, self._ended_at = cost / games, work
