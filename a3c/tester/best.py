"""Which snapshot is the best."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from a3c.config.settings import TesterSettings
from a3c.models.checkpoint import Progress

Score = dict[str, Any]  # the fields of a test row
_STANDARD_ERRORS = 1.5  # the best of many small samples is partly luck
_CONTENDERS = 3


@dataclass(frozen=True, eq=False)
class Tested:
    progress: Progress
    score: Score
    weights: Tensor


class Ranking:
    """The best snapshot that had a full test, and the few that beat it in shorter ones."""

    def __init__(self, settings: TesterSettings, by_reward: bool) -> None:
        """The success rate ranks first, unless the run's target is a reward."""
        self._settings, self._by_reward = settings, by_reward
        self._proven: list[Tested] = []  # at most one
        self.contenders: list[Tested] = []

    @property
    def best(self) -> Tested | None:
        return max(self._proven + self.contenders, key=self._cautious_rank, default=None)

    def beats_proven(self, score: Score) -> bool:
        return all(self._rank(score) > self._rank(x.score) for x in self._proven)

    def add(self, new: Tested) -> None:
        # On a tie the earlier one in a list wins.
        def joined(old: list[Tested]) -> list[Tested]:
            return [new, *old] if self._settings.save_max else [*old, new]

        if self._is_full(new):
            self._proven = [max(joined(self._proven), key=lambda x: self._rank(x.score))]
        else:
            self.contenders = joined(self.contenders)
        ahead = [x for x in self.contenders if self.beats_proven(x.score)]
        self.contenders = sorted(ahead, key=self._cautious_rank, reverse=True)[:_CONTENDERS]

    def _is_full(self, tested: Tested) -> bool:
        return bool(tested.score["test_episodes"] >= self._settings.eval_episodes)

    def _rank(self, score: Score) -> tuple[float, float]:
        return 0 if self._by_reward else score.get("success_rate", 0), score["reward_mean"]

    def _cautious_rank(self, tested: Tested) -> tuple[float, float]:
        success, mean = self._rank(tested.score)
        if self._is_full(tested):
            return success, mean
        # A few games say little about their own spread, so the widest one seen stands for it.
        scores = [x.score for x in self._proven + self.contenders]
        margin = _STANDARD_ERRORS / math.sqrt(tested.score["test_episodes"] or 1)
        rates = [self._rank(score)[0] for score in scores]
        return (
            success - margin * max(math.sqrt(rate * (1 - rate)) for rate in rates),
            mean - margin * max(score["reward_std"] for score in scores),
        )
