"""When to evaluate.

With no schedule from the user, the tester earns a share of the machine's work as the run
goes. Routine evaluations spend only part of that, so that some is saved for the moment when
a target seems near.
"""

import math

from a3c.config.settings import Settings
from a3c.policy.checkpoint import Progress

_ROUTINE_SHARE = 0.35
# Shares of the way from the worst score seen to the target. Greedy tests run ahead of training.
_NEAR_IF_GREEDY, _NEAR_IF_SAMPLED = 0.9, 0.97


class Schedule:
    def __init__(self, settings: Settings, start: Progress, first_cost: float) -> None:
        self._settings = settings
        self._has_target = settings.target_reward is not None or settings.target_success is not None
        self._last = start
        self._spent, self._last_cost = 0.0, first_cost
        self._last_length = math.inf
        self._worst = math.inf

    def due(self, now: Progress, work: float, near_target: bool, game_length: float) -> bool:
        """`work` is what the machine has had to give so far, in the units of `charge`."""
        settings, last = self._settings, self._last
        interval, every = settings.eval_interval, settings.eval_every_episodes
        if interval or every:
            by_time = interval and now.seconds - last.seconds >= interval
            return bool(by_time or (every and now.episodes // every > last.episodes // every))
        if now.steps == last.steps:
            return False
        # Cheap evaluations should not flood the log.
        if settings.workers == 0:
            rested = now.steps >= 1.05 * last.steps
        else:
            pause = min(max(0.02 * now.seconds, 0.25 if self._has_target else 2.0), 60.0)
            rested = now.seconds - last.seconds >= pause
        share = settings.eval_budget * (1 if near_target else _ROUTINE_SHARE)
        # Games often lengthen as the policy improves, and the next evaluation with them.
        growth = max(game_length / self._last_length, 1)
        return rested and self._spent + growth * self._last_cost <= share * work

    def begin(self, now: Progress) -> None:
        self._last = now

    def charge(self, cost: float, game_length: float) -> None:
        self._spent += cost
        self._last_cost, self._last_length = cost, game_length

    def is_near(self, rewards: list[float], successes: list[float]) -> bool:
        """Judged by the latest training and test figures."""
        reward, success = self._settings.target_reward, self._settings.target_success
        self._worst = min([self._worst, *rewards])
        gained = max(rewards, default=-math.inf) - self._worst
        near = _NEAR_IF_GREEDY if self._settings.eval_greedy else _NEAR_IF_SAMPLED
        if reward is not None and rewards and gained >= near * (reward - self._worst):
            return True
        # Exploration spoils many successes in training, so half is already promising.
        return success is not None and max(successes, default=0) >= success / 2
