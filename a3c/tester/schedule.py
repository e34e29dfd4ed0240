"""When to evaluate.

With no schedule from the user, the tester earns a share of the machine's work as the run
goes. Routine evaluations spend only part of that, so that some is saved for the moment when
a target seems near.
"""

import math

from a3c.config.settings import Limits, TesterSettings
from a3c.models.checkpoint import Progress

_ROUTINE_SHARE = 0.35
_COOLDOWN = 1.5  # work between two full evaluations, in costs of the first
_PACE_GAMES = 10
_BATCH_EXPONENT = 0.75  # games are played in a batch, so n of them cost about n to this power
# Shares of the way from the worst score seen to the target. Greedy tests run ahead of training.
_NEAR_IF_GREEDY, _NEAR_IF_SAMPLED = 0.9, 0.97


class Schedule:
    def __init__(
        self,
        settings: TesterSettings,
        limits: Limits,
        start: Progress,
        first_game_cost: float,
        repeatable: bool = False,
    ) -> None:
        """A `repeatable` one never looks at the clock."""
        self._settings, self._limits, self._repeatable = settings, limits, repeatable
        self._last = start
        self._spent, self._game_cost, self._game_length = 0.0, first_game_cost, math.inf
        self._worst, self._cooled_at = math.inf, 0.0
        self._pace = 0.0  # the latest reward a step

    def games_due(self, now: Progress, work: float, near_target: bool, game_length: float) -> int:
        """0 if no evaluation is due. `work` is what the machine has had to give so far."""
        settings, last, games = self._settings, self._last, self._settings.eval_episodes
        interval, every = settings.eval_interval, settings.eval_every_episodes
        if settings.has_schedule:
            by_time = interval and now.seconds - last.seconds >= interval
            by_episodes = every and now.episodes // every > last.episodes // every
            return games if by_time or by_episodes else 0
        if not self._spaced(now):
            return 0
        if near_target:  # it may borrow its own cost, since it may well end the run
            share = settings.eval_boost * settings.eval_budget
            return games if work >= max(self._cooled_at, self._spent / share) else 0
        share = _ROUTINE_SHARE * settings.eval_budget
        games = min(settings.routine_episodes or games, games)
        # Games often lengthen as the policy improves, and the next evaluation with them.
        cost = games**_BATCH_EXPONENT * self._game_cost * max(game_length / self._game_length, 1)
        return games if self._spent + cost <= share * work else 0

    def _spaced(self, now: Progress) -> bool:
        """Cheap evaluations should not flood the log."""
        if self._repeatable:
            return now.steps > 1.05 * self._last.steps
        pause = min(max(0.02 * now.seconds, 0.25 if self._limits.has_target else 2.0), 60.0)
        return now.steps > self._last.steps and now.seconds - self._last.seconds >= pause

    def begin(self, now: Progress) -> None:
        self._last = now

    def charge(self, cost: float, work: float, lengths: list[int]) -> None:
        """`cost` is in the units of `work`."""
        self._spent += cost
        if len(lengths) >= self._settings.eval_episodes:
            self._cooled_at = work + _COOLDOWN * cost
        self._game_cost = cost / len(lengths) ** _BATCH_EXPONENT
        self._game_length = sum(lengths) / len(lengths)

    def follow_pace(self, steps: int, reward_per_step: float, game_length: float) -> None:
        share = steps / (steps + _PACE_GAMES * game_length)
        self._pace += share * (reward_per_step - self._pace)

    def score_at_pace(self, game_length: float) -> float:
        """Finished games began long ago, when games are long and many run at once."""
        return self._pace * game_length

    def is_near(self, rewards: list[float], successes: list[float]) -> bool:
        """Judged by the latest training and test figures."""
        reward, success = self._limits.target_reward, self._limits.target_success
        self._worst = min([self._worst, *rewards])
        gained = max(rewards, default=-math.inf) - self._worst
        near = _NEAR_IF_GREEDY if self._settings.eval_greedy else _NEAR_IF_SAMPLED
        if reward is not None and rewards and gained >= near * (reward - self._worst):
            return True
        # Exploration spoils many successes in training, so half is already promising.
        return success is not None and max(successes, default=0) >= success / 2
