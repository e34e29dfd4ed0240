"""What the algorithms with a replay buffer have in common: exploration, and when to update."""

import abc
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Algorithm, Loss, Presets
from a3c.compute.function import compiled
from a3c.compute.trees import map_leaves
from a3c.config.learning import ReplaySettings
from a3c.context import Context, Metrics
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.experience.collector import Decision
from a3c.experience.hindsight import HindsightReplay
from a3c.experience.replay import Replay
from a3c.experience.rollout import Rollout
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import random_choices
from a3c.rules.measurements import measure

_UPDATES_PER_STATISTICS = 10
_BYTES_AT_ONCE = 250_000  # of observations; up to this, several batches cost no more than one

# For continuous actions.
CONTROL_PRESETS: Presets = {
    "default": {
        "envs_per_worker": 4,
        "num_steps": 4,
        "hidden_size": 128,
        "batch_size": 128,
        "whiten": True,  # each update gains more, so fewer are needed
        "lr": 2e-3,
        "updates_per_step": 0.25,
        "polyak": 0.02,
        "max_grad_norm": 100,
        "normalize_rewards": True,
        "adaptive_gamma": True,
    },
    "goal": {
        "envs_per_worker": 16,
        "num_steps": 2,
        "layers": 3,
        "batch_size": 256,
        "lr": 1e-3,
        "adaptive_gamma": False,
        "gamma": 0.96,
        "min_observation_std": 0.01,
        "updates_per_step": 0.2,
        "her_idle_weight": 0.05,  # until an arm finds its object, nearly every step moves nothing
        "warmup_steps": 2000,
    },
}


class Transitions(NamedTuple):
    """A batch of B sampled steps, on the network's device."""

    inputs: Tensors  # normalised observations
    actions: Tensor  # [B, action width]
    rewards: Tensor  # summed over n steps, [B]
    discounts: Tensor  # of the value of `next_inputs`; 0 after a termination, [B]
    next_inputs: Tensors
    next_mask: Tensor | None = None  # the legal actions there, [B, actions]


class OffPolicy(Algorithm):
    Settings: ClassVar[type[ReplaySettings]] = ReplaySettings
    tolerates_lag = True
    teams = 8

    settings: ReplaySettings

    @classmethod
    def conflicts(cls, settings: ReplaySettings, task: Task) -> Iterator[str]:
        if settings.her and not task.has_goals:
            yield "--her needs a goal env, with vectors achieved_goal and desired_goal; drop --her"
        if settings.her and settings.n_step > 1:
            yield "a relabelled step has no valid successors; use --n-step 1 with --her"

    @classmethod
    def lag_conflict(cls, settings: ReplaySettings) -> str | None:
        if settings.her:
            return "--her needs each step's whole info, which stays in the process that acted"
        return super().lag_conflict(settings)

    @classmethod
    def samples_per_step(cls, settings: ReplaySettings, rollout_steps: int) -> float:
        return 2 * settings.batch_size  # each with its successor

    def __init__(self, settings: ReplaySettings, context: Context) -> None:
        super().__init__(settings, context)
        self.updates = 0  # by this process
        self._updates_owed = 0.0
        batch_bytes = settings.batch_size * context.task.observations.nbytes
        self._max_batches = min(_BYTES_AT_ONCE // batch_bytes + 1, _UPDATES_PER_STATISTICS)
        buffer = context.task, settings, settings.replay_size // context.learners, context.seed
        if context.learns and settings.her:
            self.replay = HindsightReplay(*buffer, context.make_env, context.clip_rewards)
        elif context.learns:
            self.replay = Replay(*buffer)

    @abc.abstractmethod
    def choose(self, observation: Tensors, state: Tensor) -> Tensor:
        """Return training actions, [B, action width]. `explore` replaces some by random ones."""

    @abc.abstractmethod
    def learn(self, batch: Transitions) -> Metrics:
        """Take the gradient steps for one batch, and return figures for the log."""

    def epsilon(self, steps: int) -> float:
        """The share of random actions at this step of the run."""
        settings = self.settings
        if steps < settings.warmup_steps:
            return 1.0
        left = max(1 - steps / settings.exploration_steps, 0) if settings.exploration_steps else 0
        return settings.epsilon + (1 - settings.epsilon) * left

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        return Decision(
            self._actions(observation, state, float(self.epsilon(steps)) or None), state
        )

    @compiled
    def _actions(self, observation: Tensors, state: Tensor, epsilon: float | None) -> Tensor:
        actions, codec = self.choose(observation, state), self.context.task.actions
        if epsilon is not None:
            if codec.continuous:
                random = torch.rand_like(actions) * 2 - 1
            else:
                random = random_choices(actions, codec.sizes[0], observation.get(MASK))
            replaced = torch.rand(len(actions), 1, device=actions.device) < epsilon
            actions = torch.where(replaced, random, actions)
        return actions

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        replay = self.replay
        assert replay is not None
        replay.add(rollout)
        measure(rollout, self.context)
        replay.gamma = self.gamma
        # The warm-up is counted in the buffer, since a restarted worker begins with an empty one.
        wanted = min(self.settings.warmup_steps // self.context.learners, replay.capacity)
        # Under MPI every rank must take as many steps as the others.
        own = replay.ready and replay.written >= wanted, int(rollout.valid.sum())
        are_ready, new_steps = zip(*self.context.ranks.all_gather(own), strict=True)
        if not all(are_ready):
            return {}
        self._updates_owed += self.settings.updates_per_step * sum(new_steps) / len(new_steps)
        metrics = {"epsilon": self.epsilon(steps)}
        while self._updates_owed >= 1:
            for batch in self._sample(replay, min(int(self._updates_owed), self._max_batches)):
                metrics |= self.learn(batch)
                self._updates_owed -= 1
                self.updates += 1
        for rule in self.rules:
            metrics |= rule.metrics
        return metrics

    @staticmethod
    def critic_error(values: Tensor, targets: Tensor) -> Loss:
        """The squared error of each critic's `values`, [critics, B], from the `targets`, [B]."""
        loss = losses.squared_error(values, targets)
        return loss, {"value_loss": loss, "q_mean": values.mean()}

    def _sample(self, replay: Replay, count: int) -> Iterator[Transitions]:
        """Yield `count` batches, drawn and normalised together. The weights are synced for each."""
        size, normalizer = self.settings.batch_size, self.network.normalizer
        drawn = replay.sample(count * size)
        for rule in self.rules:
            drawn = rule.replayed(drawn)
        # Statistics come from samples, not rollouts, so that they cover hindsight's goals.
        if -self.updates % _UPDATES_PER_STATISTICS < count:
            first = as_tensors({key: x[:size] for key, x in drawn.observations.items()})
            self.weights.update_statistics(normalizer.samples(first))
        self.weights.pull()
        for n, batch in enumerate(self._normalize(drawn, count)):
            if n:
                self.weights.pull()
            yield batch

    @compiled
    def _normalize(self, drawn: Any, count: int) -> list[Transitions]:
        """Split a sample of the replay buffer, as tensors, into `count` batches."""
        size, normalizer = self.settings.batch_size, self.network.normalizer
        inputs, next_inputs = normalizer(drawn.observations), normalizer(drawn.next_observations)
        mask = drawn.next_observations.get(MASK)
        whole = Transitions(
            inputs, drawn.actions, drawn.rewards, drawn.discounts, next_inputs, mask
        )
        return [
            map_leaves(lambda x, n=n: x if x is None else x[n : n + size], whole)  # type: ignore[misc]
            for n in range(0, count * size, size)
        ]
