"""A tester scores the frozen snapshot on whole games."""

import time
from collections.abc import Callable

from torch import Tensor

from a3c.config.settings import TesterSettings
from a3c.envs.batch import Episode
from a3c.envs.factory import EnvFactory, draw_seeds
from a3c.envs.task import Task
from a3c.experience.episodes import play_episodes
from a3c.policy.compute import one_thread
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors
from a3c.shared.model import SharedModel

MAX_TESTERS = 16
_CORES_FOR_A_TESTER = 4  # without images, games are cheap beside a process
_MAX_BATCH = 32


class Abandoned(Exception):
    """Raised by a heartbeat, to stop the games."""


def count_testers(settings: TesterSettings, task: Task, cores: int) -> int:
    """They share a test that may end the run, so that it takes about as long as one game."""
    wanted = cores if task.observations.has_images else max(cores // _CORES_FOR_A_TESTER, 1)
    return min(wanted, settings.eval_episodes, MAX_TESTERS)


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
        size = min(episodes, _MAX_BATCH)
        self.envs = envs(draw_seeds(size, seed)) if size else None
        self._ended_at = 0.0

    @property
    def waited(self) -> float:
        """Seconds since a game last ended, or since they began."""
        return time.monotonic() - self._ended_at

    def play(self, episodes: int, heartbeat: Callable[[], None]) -> list[Episode]:
        self._weights.copy_(self._model.snapshot)
        games: list[Episode] = []
        self._seed += 1
        playing = 0

        def on_step(observation: Tensors, state: Tensor, scores: object) -> None:
            nonlocal playing
            if len(state) != playing:
                playing, self._ended_at = len(state), time.monotonic()
            heartbeat()

        # A stream of its own, so that testing never changes what training does.
        with one_thread(self._seed):
            while self.envs and (left := episodes - len(games)):
                count, playing = min(left, self.envs.size), 0
                games += play_episodes(self._network, self.envs, count, self._greedy, on_step)
        return games

    def try_to_play(self, episodes: int, heartbeat: Callable[[], None]) -> list[Episode] | None:
        try:
            return self.play(episodes, heartbeat)
        except Abandoned:
            return None
