"""The tester: scores the frozen snapshot on whole games."""

from collections.abc import Callable

from a3c.envs.batch import Episode
from a3c.envs.task import draw_seeds
from a3c.experience.games import play_games
from a3c.policy.build import build_network
from a3c.runtime.compute import one_thread
from a3c.runtime.plan import Plan
from a3c.shared.model import SharedModel

_LARGEST_BATCH = 32


class Tester:
    def __init__(self, plan: Plan, model: SharedModel, episodes: int, seed: int) -> None:
        self._model, self._seed = model, seed
        self._greedy = plan.settings.eval_greedy
        self._network = build_network(plan.task, plan.settings)
        self._weights = model.layout.flatten(self._network)
        size = min(episodes, _LARGEST_BATCH)
        self._envs = plan.envs(draw_seeds(size, seed)) if size else None

    def play(self, episodes: int, beat: Callable[[], None]) -> list[Episode]:
        self._weights.copy_(self._model.snapshot)
        games: list[Episode] = []
        self._seed += 1
        # A stream of its own, so that testing never changes what training does.
        with one_thread(self._seed):
            while self._envs and (left := episodes - len(games)):
                count = min(left, self._envs.size)
                games += play_games(
                    self._network, self._envs, count, self._greedy, lambda *_: beat()
                )
        return games

    def close(self) -> None:
        if self._envs:
            self._envs.close()
