"""GAIL (Ho and Ermon 2016): PPO, rewarded for steps that a discriminator takes for the expert's."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.base import Loss, Presets
from a3c.algorithms.imitation import Imitation, ImitationSettings
from a3c.algorithms.ppo import PPO
from a3c.compute.function import compiled
from a3c.config.learning import ActorCriticSettings, NetworkSettings
from a3c.config.options import setting
from a3c.config.values import count
from a3c.context import Metrics
from a3c.envs.task import Task
from a3c.experience.rollout import Rollout
from a3c.policy.actor_critic import ActorCriticNetwork
from a3c.policy.discriminator import Discriminator
from a3c.policy.network import AUXILIARY, as_tensors
from a3c.policy.normalizer import Tensors
from a3c.rules.base import Rule

PRESETS: Presets = {
    # A short horizon suits a reward that judges each step.
    "default": {**PPO.presets["default"], "adaptive_gamma": False, "gamma": 0.97},
    "image": {**PPO.presets["image"], "model": "auto", "demonstration_batch": 128},
}


class GailSettings(ImitationSettings):
    title = "GAIL"

    discriminator_steps: int = setting(
        2, count(1, 1000), "N", "updates of the discriminator for each rollout"
    )


class AbsorbingReward(Rule):
    """Counts the reward of a terminating step as if it went on for ever (Kostrikov et al. 2019).

    GAIL's reward is always positive, so the policy would otherwise avoid ending an episode even
    where the expert seeks the end. Carried out by `GAIL.update`.
    """

    name = "absorbing-reward"
    summary = "multiplies the reward of a terminating step by 1 / (1 - gamma)"
    max_horizon = 1000


class _Steps(NamedTuple):
    observations: Tensors
    actions: Tensor
    terminated: Tensor


class GAIL(Imitation):
    Settings = GailSettings
    needs_terminations = True
    own_rules = (AbsorbingReward,)
    presets = PRESETS
    compilable = True

    settings: GailSettings

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ActorCriticSettings
    ) -> ActorCriticNetwork:
        network = super().build_network(task, shape, settings)
        network.add_module(AUXILIARY, Discriminator(task, shape))
        return network

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        rollout = rollout.trimmed(self.context.task.observations)
        observations = {key: self._rows(x[:-1]) for key, x in rollout.observations.items()}
        own = _Steps(observations, self._rows(rollout.actions), self._rows(rollout.terminated))
        valid, metrics = rollout.valid, {}

        # 1. Train the discriminator. An MPI rank with no valid step must still take part.
        rows = np.flatnonzero(valid) if valid.any() else np.arange(valid.size)
        for _ in range(0 if self.is_warming_up else self.settings.discriminator_steps):
            metrics = self._train_discriminator(own, rows)

        # 2. Replace the env's rewards by -log(1 - D).
        rewards = self._rewards(own).cpu().numpy().reshape(valid.shape)
        np.copyto(rollout.rewards, rewards, where=valid)
        if AbsorbingReward.name in self.context.rules:
            horizon = 1 / max(1 - self.settings.gamma, 1 / AbsorbingReward.max_horizon)
            rollout.rewards[rollout.terminated & valid] *= horizon
        metrics["imitation_reward"] = float(rewards.sum(where=valid) / max(valid.sum(), 1))

        # 3. Train the policy on them with PPO.
        return metrics | super().update(rollout, steps)

    def discriminator_loss(self, own: _Steps, expert: _Steps) -> Loss:
        """The cross-entropy of telling a batch of the policy's steps from one of the expert's."""
        errors = torch.cat([self._logits(own), -self._logits(expert)])
        loss, accuracy = functional.softplus(errors).mean(), (errors < 0).float().mean()
        return loss, {"discriminator_loss": loss, "discriminator_accuracy": accuracy}

    @compiled
    @torch.no_grad()
    def _rewards(self, steps: _Steps) -> Tensor:
        return functional.softplus(self._logits(steps))

    def _logits(self, steps: _Steps) -> Tensor:
        inputs = self.network.normalizer(steps.observations)
        logits: Tensor = self.network.get_submodule(AUXILIARY)(inputs, *steps[1:])
        return logits

    def _train_discriminator(self, steps: _Steps, own_rows: np.ndarray) -> Metrics:
        self.weights.pull()
        size, demonstrations = self.settings.demonstration_batch, self.demonstrations
        rows = self.tensor(self.random.choice(own_rows, size))
        own_observations = {key: x[rows] for key, x in steps.observations.items()}
        own = _Steps(own_observations, steps.actions[rows], steps.terminated[rows])
        drawn = self.random.integers(len(demonstrations.terminated), size=size)
        observations, actions = demonstrations.take(drawn)
        terminated = self.tensor(demonstrations.terminated[drawn])
        expert = _Steps(as_tensors(observations, self._device), self.tensor(actions), terminated)
        return self.minimize(self.discriminator_loss, own, expert, group=AUXILIARY)
