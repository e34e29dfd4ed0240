"""Building batches of an env, on a back end."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from a3c.config.settings import EnvSettings
from a3c.envs.batch import EnvBatch
from a3c.envs.lookup import Env, EnvSource
from a3c.envs.task import Task
from a3c.envs.wrappers import ActionRepeat, lift_time_limits

DEFAULT_MAX_LENGTH = 27_000  # Atari's customary half hour


class Backend(abc.ABC):
    is_original = True  # it runs the env's own implementation, and can draw it
    keeps_info = False  # whole, outside Atari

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
    threads: int | None = None  # None follows how much the envs wait
    first_index: int = 0  # the `env_index` of a batch's first env
    copies_infos: bool = False  # for a caller that keeps them, since an env may reuse its arrays
    heartbeat: Callable[[], None] = lambda: None  # while a batch is built

    @classmethod
    def checked(
        cls, source: EnvSource, task: Task, backend: Backend, settings: EnvSettings
    ) -> "EnvFactory":
        backend.check(source, task)
        threads = settings.env_threads if isinstance(settings.env_threads, int) else None
        return cls(source, task, backend, settings.max_episode_length, threads)

    def from_index(self, index: int) -> "EnvFactory":
        return replace(self, first_index=index)

    @property
    def episode_limit(self) -> int:
        return self.max_length or max(self.task.time_limit or 0, DEFAULT_MAX_LENGTH)

    @property
    def lifts_limit(self) -> bool:
        """Whether the user asks for longer episodes than the env's own limit allows."""
        return 0 < (self.task.time_limit or 0) < (self.max_length or 0)

    def make_env(self, number: int = 0, render: bool = False) -> Env:
        """One Gymnasium env, by its number in the batch."""
        make = self.source.make_checked if render else self.source.make
        env = make(render, self.first_index + number)
        if self.lifts_limit:
            lift_time_limits(env)
        return ActionRepeat(env, self.task.skip) if self.task.skip > 1 else env

    def __call__(self, seeds: Sequence[int], render: bool = False) -> EnvBatch:
        return self.backend.make(self, seeds, render)


def draw_seeds(count: int, *key: int) -> list[int]:
    """Unrelated seeds for each key, small enough for every back end."""
    return [int(seed) >> 1 for seed in np.random.SeedSequence(key).generate_state(count)]
