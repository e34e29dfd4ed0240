"""One absurd score would hold best.pt for good, or meet any target."""

import statistics
from collections.abc import Sequence

from a3c.envs.batch import Episode

_ABSURD = 1e4  # times the largest score so far


class GlitchFilter:
    def __init__(self) -> None:
        self.largest_reward = 0.0  # in training; all the games of the first test may be hit
        self._largest = 0.0
        self._suspects: list[Episode] = []

    def find(self, games: Sequence[Episode]) -> list[Episode]:
        """Games beyond all reason. If the next call brings more, the scale has really changed."""
        sizes = [abs(game.score) for game in games if game.score] or [0.0]
        typical = statistics.median_low(sizes)
        possible = self.largest_reward * max(game.length for game in games)
        scale = self._largest or min(typical, possible or typical)
        absurd = [game for game in games if abs(game.score) > _ABSURD * scale]
        came_back = self._suspects and without(absurd, self._suspects)
        self._suspects = [] if came_back else absurd
        sound = without(games, self._suspects)
        self._largest = max([self._largest, *(abs(game.score) for game in sound)])
        return self._suspects

    def is_absurd(self, score: float) -> bool:
        return abs(score) > _ABSURD * self._largest


def without(games: Sequence[Episode], others: Sequence[Episode]) -> list[Episode]:
    """By identity, since two games may be equal."""
    return [game for game in games if all(game is not other for other in others)]
