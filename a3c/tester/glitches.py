"""One absurd score would hold best.pt for good, or meet any target."""

from collections.abc import Sequence

from a3c.envs.batch import Episode

_ABSURD = 1e4  # times any other score


class GlitchFilter:
    def __init__(self) -> None:
        self._largest = 0.0

    def find(self, games: Sequence[Episode]) -> Episode | None:
        """A lone game beyond all reason. Two of them are a real change of scale."""
        *others, top = sorted(games, key=lambda game: abs(game.score))
        self._largest = max([self._largest, *(abs(game.score) for game in others)])
        if 0 < _ABSURD * self._largest < abs(top.score):
            return top
        self._largest = max(self._largest, abs(top.score))
        return None
