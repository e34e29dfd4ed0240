"""Which score is the best."""

import math
from typing import Any

from a3c.config.settings import TesterSettings

Score = dict[str, Any]  # the fields of a test row
_Rank = tuple[float, float]  # success rate, then reward
_STANDARD_ERRORS = 2.5  # by which a routine score must lead a full one


class BestScore:
    def __init__(self, settings: TesterSettings, by_reward: bool, score: Score | None) -> None:
        """The success rate ranks first, unless the run's target is a reward."""
        self.score, self._settings, self._by_reward = score, settings, by_reward
        self._best_full: _Rank = (-math.inf, -math.inf)  # a discount never goes below this

    def offer(self, score: Score, reached_target: bool) -> bool:
        """Takes the score if it is the best yet, or the one that met the target."""
        if self.score is not None and not reached_target:
            if not self._is_routine(self.score):
                self._best_full = self._rank(self.score, self.score)
            new, old = self._rank(score, self.score), self._rank(self.score, score)
            old = max(old, self._best_full)
            if new < old or (new == old and not self._settings.save_max):
                return False
        self.score = score
        return True

    def _is_routine(self, score: Score) -> bool:
        most = min(self._settings.routine_episodes or 0, self._settings.eval_episodes - 1)
        return bool(score["test_episodes"] <= most)

    def _rank(self, score: Score, rival: Score) -> _Rank:
        success, mean = score.get("success_rate", 0), score["reward_mean"]
        if self._is_routine(score) and not self._is_routine(rival):
            # The best of many small samples is mostly luck.
            margin = _STANDARD_ERRORS / math.sqrt(score["test_episodes"])
            rate = rival.get("success_rate", 0)
            success -= margin * math.sqrt(rate * (1 - rate))
            mean -= margin * rival["reward_std"]
        return 0 if self._by_reward else success, mean
