"""Which tested model is the best: the newest one that no other has clearly beaten."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_high

import numpy as np
from torch import Tensor

from a3c.experience.episodes import Score
from a3c.experience.report import RECENT_EPISODES
from a3c.models.checkpoint import Progress

_SIGNIFICANT = 1.65  # standard errors, for a one-sided test at 95%


@dataclass(frozen=True, eq=False)
class Candidate:
    progress: Progress
    weights: Tensor
    score: Score
    returns: list[float] = field(default_factory=list)
    is_paired: bool = False  # it played the seeds that all candidates play at the end


def estimates(score: Score, min_std: float = 0) -> np.ndarray:
    """Return [[success rate, mean return], [their standard errors]]."""
    count, rate = score["test_episodes"] or RECENT_EPISODES, score.get("success_rate", 0)
    smoothed = (rate * count + 1) / (count + 2) if "success_rate" in score else 0  # Laplace's rule
    stds = np.array([(smoothed * (1 - smoothed)) ** 0.5, max(score["reward_std"], min_std)])
    return np.array([[rate, score["reward_mean"]], stds / count**0.5])


class Ranking:
    """Keeps the best candidate, and the two with the highest lower confidence bounds."""

    def __init__(self, by_success: bool) -> None:
        self._by_success, self._stds = by_success, deque[float](maxlen=10)
        self.restart()

    def restart(self, best: Candidate | None = None) -> None:
        self.best, self.candidates = best, [best] if best else []

    def add(self, new: Candidate) -> None:
        """Add a tested model. A new test of the same weights replaces the old one."""
        self._stds.append(new.score["reward_std"])
        pool = [*(x for x in self.candidates if x.weights is not new.weights), new]
        pool.sort(key=lambda x: x.progress.steps, reverse=True)
        self.best = next(x for x in pool if not any(self._beats(other, x) for other in pool))
        kept = [self.best, *sorted(pool, key=self._lower_bound, reverse=True)[:2]]
        self.candidates = [x for x in pool if x in kept or x.is_paired]

    def is_ahead(self, one: Candidate, other: Candidate) -> bool:
        return tuple(self._estimates(one)[0]) > tuple(self._estimates(other)[0])

    def _estimates(self, candidate: Candidate) -> np.ndarray:
        # A few episodes can agree by chance, so assume at least the std of recent tests.
        both = estimates(candidate.score, median_high(self._stds))
        return np.where((self._by_success, True), both, 0)

    def _lower_bound(self, candidate: Candidate) -> tuple[float, ...]:
        means, errors = self._estimates(candidate)
        return tuple(means - _SIGNIFICANT * errors)

    def _beats(self, one: Candidate, other: Candidate) -> bool:
        (means, errors), (other_means, other_errors) = map(self._estimates, (one, other))
        leads, margins = means - other_means, np.hypot(errors, other_errors)
        if one.is_paired and other.is_paired:
            margins[1] = np.std(np.subtract(one.returns, other.returns)) / len(one.returns) ** 0.5
            margins *= _SIGNIFICANT
        return bool(leads[0] > margins[0] if leads[0] else leads[1] > margins[1])
