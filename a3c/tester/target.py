"""How near a run is to its target, and whether a test has met it."""

import math
from dataclasses import dataclass

import numpy as np

from a3c.config.settings import Limits
from a3c.experience.episodes import Scores
from a3c.tester.best import Score

_TOLERANCE = 0.03  # of the climb from the worst score seen to the target
_MAX_LAG = 0.1  # of that climb, by which tests are expected to trail training
_PACE_EPISODES = 10


@dataclass
class Target:
    name: str  # of the limit
    value: float
    field: str  # of a test row
    worst: float
    training: float | None = None  # what the training games show now
    _training_at_snapshot: float | None = None
    _lead: float | None = None  # of tests over training

    def follow(self, training: float) -> None:
        self.training, self.worst = training, min(self.worst, training)

    def begin_test(self) -> None:
        self._training_at_snapshot = self.training

    def end_test(self, score: Score) -> None:
        tested, training = score.get(self.field, 0), self._training_at_snapshot
        self.worst = min(self.worst, tested)
        if training is not None:
            # Two unlucky games must not put off the next test.
            lead = max(tested - training, -_MAX_LAG * abs(self.value - self.worst))
            self._lead = lead if self._lead is None else (self._lead + lead) / 2

    @property
    def closeness(self) -> float:
        """The share of the climb that a test would show now, as far as training tells."""
        if self.training is None:
            return 0.0
        climbed, climb = self.training + (self._lead or 0) - self.worst, self.value - self.worst
        return min(max(climbed / climb, 0), 1) if climb > 0 else 1.0

    def _mean_and_error(self, scores: Scores) -> tuple[float, float]:
        if self.field == "reward_mean":
            mean, variance = scores.mean, float(np.var(scores.returns))
        else:
            # Laplace's rule: ten successes in ten games do not show that there is no spread.
            mean, games = scores.success_rate or 0, len(scores.returns)
            likely = (mean * games + 1) / (games + 2)
            variance = likely * (1 - likely)
        return mean, math.sqrt(variance / max(len(scores.returns) - 1, 1))

    def is_met(self, scores: Scores) -> bool:
        return self._mean_and_error(scores)[0] >= self.value

    def will_hold(self, scores: Scores) -> bool:
        """Whether new games would very likely score within the tolerance of the target."""
        mean, error = self._mean_and_error(scores)
        return mean - 2 * error >= self.value - _TOLERANCE * max(self.value - self.worst, 0)


def targets_of(limits: Limits) -> list[Target]:
    both = (
        ("target_success", limits.target_success, "success_rate", 0.0),
        ("target_reward", limits.target_reward, "reward_mean", math.inf),
    )
    return [Target(name, x, field, worst) for name, x, field, worst in both if x is not None]


class Pace:
    """The score that the latest steps imply. Finished games began long ago, if many run at once."""

    def __init__(self) -> None:
        self._reward_per_step, self._weight = 0.0, 0.0

    def score(self, steps: int, reward_per_step: float, game_length: float) -> float:
        self._weight = self._weight * math.exp(-steps / (_PACE_EPISODES * game_length)) + steps
        self._reward_per_step += steps / self._weight * (reward_per_step - self._reward_per_step)
        return self._reward_per_step * game_length
