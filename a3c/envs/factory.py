"""`EnvFactory` builds batches of an env on one `Backend`."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium.wrappers import RepeatAction, TransformReward

from a3c.config.settings import EnvSettings
from a3c.envs.batch import EnvBatch
from a3c.envs.curriculum import EnvCall
from a3c.envs.lookup import Env, EnvSource
from a3c.envs.masking import expose_wrapped_mask
from a3c.envs.normalization import RawRewards, bypass_normalization
from a3c.envs.task import Task
from a3c.envs.wrappers import as_scalar, lift_time_limits
from a3c.errors import BadInput

DEFAULT_MAX_LENGTH = 27_000  # steps; the usual 30 minutes of Atari


class Backend(abc.ABC):
    """A way to run a batch of envs."""

    is_original = True  # it runs the env's own implementation, and can render it
    keeps_info = False  # it passes on the env's whole info (except on Atari)

    @abc.abstractmethod
    def suits(self, source: EnvSource) -> bool:
        """Whether `--backend auto` may choose it for this env."""

    def check(self, source: EnvSource, task: Task) -> None:  # noqa: B027
        """Raise `BadInput` if it cannot run this env at all."""

    @abc.abstractmethod
    def make(self, envs: "EnvFactory", seeds: Sequence[int], render: bool) -> EnvBatch:
        """Build a batch with one env for each seed."""


@dataclass(frozen=True)
class EnvFactory:
    """All that a process needs to build its envs. Call it with a seed for each to get a batch."""

    source: EnvSource
    task: Task
    backend: Backend
    max_length: int | None  # --max-episode-length
    threads: int | None = None  # --env-threads; None is auto
    settings: EnvSettings = field(default_factory=EnvSettings)
    first_index: int = 0  # the `env_index` of a batch's first env
    copies_infos: bool = False  # deep-copy each info, since an env may reuse its arrays
    heartbeat: Callable[[], None] = lambda: None  # called while a batch is being built
    curriculum: tuple[EnvCall, ...] = ()  # a model's calls, which are made on each new env

    @classmethod
    def checked(
        cls, source: EnvSource, task: Task, backend: Backend, settings: EnvSettings
    ) -> "EnvFactory":
        """Make a factory. Raises `BadInput` if the back end cannot run the env."""
        backend.check(source, task)
        threads = settings.env_threads if isinstance(settings.env_threads, int) else None
        return cls(source, task, backend, settings.max_episode_length, threads, settings)

    def with_curriculum(self, stored: Sequence[str]) -> "EnvFactory":
        """A copy that makes a model file's `env_calls`. Raises `BadInput` if they do not work."""
        if not stored:
            return self
        if not self.takes_calls:
            raise BadInput("the model's curriculum needs --backend gymnasium")
        factory = replace(self, curriculum=tuple(map(EnvCall.restore, stored)))
        factory.make_env().close()
        return factory

    @property
    def takes_calls(self) -> bool:
        """Whether its envs are Gymnasium's own objects, whose methods can be called."""
        return self.backend.keeps_info and not self.task.atari

    def from_index(self, index: int) -> "EnvFactory":
        """A copy whose envs are numbered from `index`."""
        return replace(self, first_index=index)

    @property
    def episode_limit(self) -> int:
        """The number of steps after which the trainer truncates an episode."""
        return self.max_length or max(self.task.time_limit or 0, DEFAULT_MAX_LENGTH)

    @property
    def lifts_limit(self) -> bool:
        """Whether the user asks for longer episodes than the env's own limit allows."""
        return 0 < (self.task.time_limit or 0) < (self.max_length or 0)

    def make_env(self, number: int = 0, render: bool = False) -> Env:
        """Build one Gymnasium env with all its wrappers. `number` is its position in the batch."""
        make = self.source.make_checked if render else self.source.make
        env = make(render, self.first_index + number)
        if self.lifts_limit:
            lift_time_limits(env)
        task = self.task
        if task.mask == "wrapped observation":
            expose_wrapped_mask(env, task.actions)
        if task.skip > 1:
            env = RepeatAction(TransformReward(env, as_scalar), task.skip)
        if task.normalized and self.settings.wrapper_statistics == "auto":
            bypass_normalization(env)
            env = RawRewards.wrap(env)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(env.close)
            for call in self.curriculum:
                call.on(env)
            on_failure.pop_all()
        return env

    def __call__(self, seeds: Sequence[int], render: bool = False) -> EnvBatch:
        return self.backend.make(self, seeds, render)


def draw_seeds(count: int, *key: int) -> list[int]:
    """Derive `count` seeds below 2^31. Different keys give independent seeds."""
    return [int(seed) >> 1 for seed in np.random.SeedSequence(key).generate_state(count)]
