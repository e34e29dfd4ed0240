"""--target-reward and --target-success."""

from a3c.experience.episodes import Score
from a3c.tester.ranking import estimates


class Target:
    def __init__(self, name: str, value: float) -> None:
        self.name, self._value, self._is_reward = name, value, name == "target_reward"
        self._worst = value if self._is_reward else 0.0

    def closeness(self, score: Score) -> float:
        """Return how far a score has come from the worst one seen (0) to the target (1)."""
        if (mean := score.get("reward_mean" if self._is_reward else "success_rate")) is None:
            return 0
        self._worst = min(self._worst, mean)
        return 1 if mean >= self._value else (mean - self._worst) / (self._value - self._worst)

    def is_met(self, score: Score) -> bool:
        return self.closeness(score) == 1

    def will_hold(self, score: Score) -> bool:
        """Whether the score less two standard errors has come 97% of the way to the target."""
        mean, error = estimates(score)[:, int(self._is_reward)]
        return bool(mean - 2 * error >= self._value - 0.03 * (self._value - self._worst))
