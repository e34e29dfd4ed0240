"""What DQN, DDPG, TD3 and SAC have in common: exploration, replay and the pace of updates."""

import abc
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from a3c.config.settings import Settings
from a3c.envs.spaces import ActionCodec
from a3c.experience.collector import Decision
from a3c.experience.replay import Replay
from a3c.experience.rollout import Rollout
from a3c.policy.network import Network, as_tensors
from a3c.policy.normalizer import Tensors
from a3c.shared.parameters import Parameters

Net = TypeVar("Net", bound=Network)
_UPDATES_PER_STATISTICS = 10


class Transitions(NamedTuple):
    """A sampled batch, normalised and on the network's device."""

    inputs: Tensors
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    next_inputs: Tensors


class OffPolicyAlgorithm(abc.ABC, Generic[Net]):
    def __init__(
        self, network: Net, settings: Settings, actions: ActionCodec, replay: Replay
    ) -> None:
        self.network, self.replay = network, replay
        self._settings, self._actions = settings, actions
        self._updates_owed = 0.0
        self._updates = 0

    @abc.abstractmethod
    def _choose(self, observation: Tensors, state: Tensor) -> Tensor:
        """Training actions, before some are replaced by random ones."""

    @abc.abstractmethod
    def _learn(self, batch: Transitions, params: Parameters) -> dict[str, float]: ...

    def value(self, observation: Tensors, state: Tensor) -> None:
        return None

    def epsilon(self, steps: int) -> float:
        settings = self._settings
        if steps < settings.warmup_steps:
            return 1.0
        left = max(1 - steps / settings.exploration_steps, 0) if settings.exploration_steps else 0
        return settings.epsilon + (1 - settings.epsilon) * left

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        actions = self._choose(observation, state)
        if epsilon := self.epsilon(steps):
            if self._actions.continuous:
                random = torch.rand_like(actions) * 2 - 1
            else:
                random = torch.randint_like(actions, self._actions.sizes[0])
            replaced = torch.rand(len(actions), 1, device=actions.device) < epsilon
            actions = torch.where(replaced, random, actions)
        return Decision(actions, state)

    def update(self, rollout: Rollout, params: Parameters, steps: int) -> dict[str, float]:
        self.replay.add(rollout)
        # Judged by the buffer, since a restarted worker begins with an empty one.
        wanted = min(
            self._settings.warmup_steps // self._settings.worker_count, self.replay.capacity
        )
        ready = self.replay.ready and self.replay.written >= wanted
        # Under MPI every rank must take as many steps as the others.
        if not all(params.team.gather(ready)):
            return {}
        self._updates_owed += self._settings.updates_per_step * rollout.length * rollout.envs
        metrics = {"epsilon": self.epsilon(steps)}
        while self._updates_owed >= 1:
            metrics |= self._learn(self._sample(params), params)
            self._updates_owed -= 1
            self._updates += 1
        return metrics

    def _sample(self, params: Parameters) -> Transitions:
        batch = self.replay.sample(self._settings.batch_size)
        normalizer, device = self.network.normalizer, self.network.device
        # Statistics come from samples, not rollouts, so that they cover hindsight's goals.
        if self._updates % _UPDATES_PER_STATISTICS == 0:
            params.observe(normalizer.samples(as_tensors(batch.observations)))
        params.pull()
        return Transitions(
            normalizer(as_tensors(batch.observations, device)),
            torch.from_numpy(batch.actions).to(device),
            torch.from_numpy(batch.rewards).to(device),
            torch.from_numpy(batch.discounts).to(device),
            normalizer(as_tensors(batch.next_observations, device)),
        )


def fit_critic(values: Tensor, targets: Tensor, params: Parameters) -> dict[str, float]:
    """Move each estimate, [estimates, batch], towards the targets."""
    loss = (values - targets).square().mean()
    return {
        "grad_norm": params.step(loss, "critic"),
        "value_loss": loss.item(),
        "q_mean": values.mean().item(),
    }
