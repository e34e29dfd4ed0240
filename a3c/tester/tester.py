"""A tester scores the frozen snapshot on whole games."""

from collections.abc import Callable

from a3c.config.settings import TesterSettings
from a3c.envs.batch import Episode
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.envs.task import Task
from a3c.experience.games import play_games
from a3c.policy.compute import one_thread
from a3c.policy.network import Network
from a3c.shared.model import SharedModel

MOST_TESTERS = 4
_FEWEST_GAMES = 4  # for each tester; smaller batches act slowly
_LARGEST_BATCH = 32


def count_testers(settings: TesterSettings, task: Task, cores: int) -> int:
    """Games with images take long, so several processes share a full evaluation."""
    most = min(cores, MOST_TESTERS) if task.observations.has_images else 1
    return max(min(most, settings.eval_episodes // _FEWEST_GAMES), 1)


class Tester:
    def __init__(
        self,
        settings: TesterSettings,
        network: Network,
        model: SharedModel,
        envs: EnvFactory,
        episodes: int,
        seed: int,
    ) -> None:
        self._greedy, self._network, self._model = settings.eval_greedy, network, model
        self._seed = seed
        self._weights = model.layout.flatten(network)
        size = min(episodes, _LARGEST_BATCH)
        self._envs = envs(draw_seeds(size, seed)) if size else None

    def play(self, episodes: int, heartbeat: Callable[[], None]) -> list[Episode]:
        self._weights.copy_(self._model.snapshot)
        games: list[Episode] = []
        self._seed += 1
        # A stream of its own, so that testing never changes what training does.
        with one_thread(self._seed):
            while self._envs and (left := episodes - len(games)):
                count = min(left, self._envs.size)
                games += play_games(
                    self._network, self._envs, count, self._greedy, lambda *_: heartbeat()
                )
        return games

    def close(self) -> None:
        if self._envs:
            self._envs.close()
