"""Building batches of an env, on a back end."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from a3c.envs.batch import EnvBatch
from a3c.envs.lookup import EnvSource
from a3c.envs.task import Task

DEFAULT_MAX_LENGTH = 27_000  # Atari's customary half hour


class Backend(abc.ABC):
    is_original = True  # it runs the env's own implementation, and can draw it
    keeps_info = False  # whole, outside Atari
    slow_imports: tuple[str, ...] = ()  # worth loading once for all processes

    @abc.abstractmethod
    def suits(self, source: EnvSource) -> bool:
        """Whether `--backend auto` may take it."""

    @abc.abstractmethod
    def check(self, source: EnvSource, task: Task) -> None:
        """Raises `BadInput` if it cannot run this env at all."""

    @abc.abstractmethod
    def make(self, envs: "EnvFactory", seeds: Sequence[int], render: bool) -> EnvBatch: ...


@dataclass(frozen=True)
class EnvFactory:
    source: EnvSource
    task: Task
    backend: Backend
    max_length: int | None

    def __post_init__(self) -> None:
        self.backend.check(self.source, self.task)

    @property
    def episode_limit(self) -> int:
        spec = self.source.spec
        own_limit = self.source.kwargs.get("max_episode_steps", spec and spec.max_episode_steps)
        return self.max_length or max(own_limit or 0, DEFAULT_MAX_LENGTH)

    def __call__(self, seeds: Sequence[int], render: bool = False) -> EnvBatch:
        return self.backend.make(self, seeds, render)


def draw_seeds(count: int, *key: int) -> list[int]:
    """Unrelated seeds for each key, small enough for every back end."""
    return [int(seed) >> 1 for seed in np.random.SeedSequence(key).generate_state(count)]
