"""What an algorithm declares and does. docs/writing-an-algorithm.md is the guide."""

import abc
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from a3c.compute.function import compiled
from a3c.config.learning import AlgorithmSettings, NetworkSettings
from a3c.context import Context, Metrics
from a3c.envs.task import Task
from a3c.experience.collector import Decision
from a3c.experience.replay import Replay
from a3c.experience.rollout import Extra, Rollout
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors
from a3c.rules.base import Rule
from a3c.rules.lookup import built_in_rules

Presets = Mapping[str, Mapping[str, Any]]
Loss = tuple[Tensor, Tensors]  # a scalar to minimise, and scalars for the log

ACTION_KINDS = {
    "discrete": "one Discrete action",
    "multi-discrete": "several discrete actions",
    "bounded": "continuous actions with finite bounds",
    "unbounded": "continuous actions with no bounds",
    "mixed": "actions with both discrete and continuous parts",
}


class Algorithm(abc.ABC):
    """A run is planned from the class. Each process that acts or learns makes an instance."""

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    presets: ClassVar[Presets] = {}
    actions: ClassVar[tuple[str, ...]] = tuple(ACTION_KINDS)
    extras: ClassVar[Mapping[str, Extra]] = {}
    own_rules: ClassVar[tuple[type[Rule], ...]] = ()  # in addition to those in a3c.rules
    # The rules that its paper has too, which `--without all` therefore keeps.
    paper_rules: ClassVar[tuple[str, ...]] = ("reward-clipping", "episodic-life")
    takes_lstm: ClassVar[bool] = False
    teams: ClassVar[int] = 2  # learners that may write at once; more accumulate their gradients
    fewest_envs: ClassVar[int] = 1  # that a worker needs
    tolerates_lag: ClassVar[bool] = False  # it can learn from rollouts of older weights
    prefers_queue: ClassVar[bool] = False  # its default topology is actor-learner
    compilable: ClassVar[bool] = False  # see docs/compiled.md; a subclass does not inherit it
    is_actor_critic: ClassVar[bool] = False  # it calls the rules' hooks
    waits_for_statistics: ClassVar[bool] = False  # it obeys the rule statistics-warmup

    wants_new_episodes = False  # while set, each rollout starts by resetting every env
    has_converged = False  # setting it ends the run

    @classmethod
    @abc.abstractmethod
    def build_network(cls, task: Task, shape: NetworkSettings, settings: Any) -> Network:
        """Return a new network for the task. `settings` are the algorithm's own."""

    @classmethod
    def known_rules(cls) -> tuple[type[Rule], ...]:
        """Every rule that could apply to it, in the order in which their hooks run."""
        return *built_in_rules(), *cls.own_rules

    @classmethod
    def conflicts(cls, settings: Any, task: Task) -> Iterator[str]:
        """Yield reasons to refuse a run, each with its fix."""
        yield from ()

    @classmethod
    def warnings(cls, settings: Any) -> Iterator[str]:
        yield from ()

    @classmethod
    def lag_conflict(cls, settings: Any) -> str | None:
        """Why it cannot use the actor-learner topology with these settings, or None if it can."""
        if cls.tolerates_lag:
            return None
        return f"{cls.__name__} does not correct for the lag of an actor-learner queue"

    @classmethod
    def samples_per_step(cls, settings: Any, rollout_steps: int) -> float:
        """How many samples pass through the network for one gradient, to estimate the memory."""
        return rollout_steps

    def __init__(self, settings: Any, context: Context) -> None:
        self.settings, self.context = settings, context
        self.weights, self.optimizer = context.weights, context.optimizer
        self.network: Any = context.weights.network
        self.compiler = context.weights.compiler
        self.replay: Replay | None = None  # the worker saves and restores it
        self.rules = [x(settings, context) for x in self.known_rules() if x.name in context.rules]
        self._device = context.weights.network.device

    @property
    def gamma(self) -> float:
        """The discount factor, as the rules set it now."""
        gamma: float = self.settings.gamma
        for rule in self.rules:
            gamma = rule.gamma(gamma)
        return gamma

    @abc.abstractmethod
    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        """Choose training actions for a batch of B envs.

        Args:
            observation: A tensor of B rows for each part of the observation.
            state: The recurrent state, [B, state_size].
            steps: The run's step count, for schedules.
        """

    def value(self, observation: Tensors, state: Tensor) -> Tensor | None:
        """Return the values, [B], to bootstrap from at a rollout's end and at a time limit.

        Without a recurrent state, it also supplies the values that `explore` left out. An
        algorithm that needs none returns None.
        """
        return None

    @abc.abstractmethod
    def update(self, rollout: Rollout, steps: int) -> Metrics:
        """Learn from a rollout, and return figures for the log."""

    def minimize(
        self,
        loss_function: Callable[..., Loss],
        *arguments: Any,
        group: str = "all",
        lr_scales: Tensor | None = None,
    ) -> Metrics:
        """Take one gradient step on `loss_function(*arguments)`.

        `group` and `lr_scales` are those of `Optimizer.step`. Returns the loss function's figures
        and `grad_norm`.
        """
        names, figures = self._backward(loss_function, group, arguments)
        norm = self.optimizer.apply(group, lr_scales)
        return {"grad_norm": norm} | dict(zip(names, figures.tolist(), strict=True))

    @compiled
    def _backward(
        self, loss_function: Callable[..., Loss], group: str, arguments: Any
    ) -> tuple[list[str], Tensor]:
        """Compute the gradient. Returns the figures' names, and their values in one tensor."""
        loss, figures = loss_function(*arguments)
        self.optimizer.backward(loss, group)
        with torch.no_grad():
            values = [torch.as_tensor(x).to(loss).reshape(1) for x in figures.values()]
            return list(figures), torch.cat(values) if values else loss.new_empty(0)

    def tensor(self, array: np.ndarray) -> Tensor:
        """The array as a tensor on the network's device."""
        return torch.from_numpy(array).to(self._device)
