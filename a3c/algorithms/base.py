"""What an algorithm declares, and what it is given. docs/writing-an-algorithm.md is the guide."""

import abc
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from a3c.config.settings import AlgorithmSettings, NetworkSettings
from a3c.envs.lookup import Env
from a3c.envs.task import Task
from a3c.experience.collector import Decision
from a3c.experience.demonstrations import Demonstrations
from a3c.experience.replay import Replay
from a3c.experience.rollout import Extra, Rollout
from a3c.optim.optimizer import Optimizer
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors
from a3c.shared.communicator import Communicator
from a3c.shared.replica import Replica

Presets = Mapping[str, Mapping[str, Any]]
Metrics = dict[str, float]

TUNED_WORKERS = 2  # the number that presets are for
ACTION_KINDS = {
    "discrete": "one Discrete action",
    "multi-discrete": "several discrete actions",
    "bounded": "continuous actions with finite bounds",
    "unbounded": "continuous actions with no bounds",
    "mixed": "actions with both discrete and continuous parts",
}


@dataclass(frozen=True)
class Context:
    """One process's part in the run."""

    task: Task
    weights: Replica
    optimizer: Optimizer
    ranks: Communicator  # the processes that take each step together
    learns: bool
    learners: int  # in the whole run
    accumulation_size: int  # learners whose gradients make one write
    seed: int
    make_env: Callable[[], Env]  # may give one that the worker steps; call it after __init__
    clip_rewards: bool
    demonstrations: Demonstrations | None = None

    @property
    def is_crowded(self) -> bool:
        """Whether more learners write than the presets are tuned for."""
        return self.learners > TUNED_WORKERS


class Algorithm(abc.ABC):
    """The class is the record that a run is planned from. Each process makes an instance."""

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    presets: ClassVar[Presets] = {}
    actions: ClassVar[tuple[str, ...]] = tuple(ACTION_KINDS)
    extras: ClassVar[Mapping[str, Extra]] = {}
    takes_lstm: ClassVar[bool] = False
    teams: ClassVar[int] = 2  # how many may write at once; further workers pool their gradients
    fewest_envs: ClassVar[int] = 1  # that a worker needs
    tolerates_lag: ClassVar[bool] = False  # it can learn from rollouts of older weights
    prefers_queue: ClassVar[bool] = False  # of actors before one learner, to learning workers

    wants_new_episodes = False  # while set, each rollout drops the episodes under way
    has_converged = False  # setting it ends the run

    @classmethod
    @abc.abstractmethod
    def build_network(cls, task: Task, shape: NetworkSettings, settings: Any) -> Network: ...

    @classmethod
    def conflicts(cls, settings: Any, task: Task) -> Iterator[str]:
        """Reasons to refuse a run, each with its fix."""
        yield from ()

    @classmethod
    def warnings(cls, settings: Any) -> Iterator[str]:
        yield from ()

    @classmethod
    def lag_conflict(cls, settings: Any) -> str | None:
        """Why it cannot learn behind a queue with these settings, if it cannot."""
        if cls.tolerates_lag:
            return None
        return f"{cls.__name__} does not correct for the lag of an actor-learner queue"

    @classmethod
    def samples_per_step(cls, settings: Any, rollout_steps: int) -> float:
        """How many go through the network for one gradient, for the estimate of memory."""
        return rollout_steps

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context
        self.weights, self.optimizer = context.weights, context.optimizer
        self.network: Any = context.weights.network
        self.replay: Replay | None = None  # kept by --save-replay
        self._device = context.weights.network.device

    @abc.abstractmethod
    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        """Training actions for a batch of envs. `steps` is the run's count, for schedules."""

    def value(self, observation: Tensors, state: Tensor) -> Tensor | None:
        """What to bootstrap from at a rollout's end and at a time limit, if it needs that.

        Without a recurrent state, it also fills in the values that `explore` left out.
        """
        return None

    @abc.abstractmethod
    def update(self, rollout: Rollout, steps: int) -> Metrics:
        """Learn from a rollout, and return figures for the log."""

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)
