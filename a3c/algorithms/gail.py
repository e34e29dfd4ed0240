"""GAIL (Ho and Ermon 2016): PPO, rewarded for steps that a discriminator takes for demonstrated."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.base import Context, Metrics, Presets
from a3c.algorithms.imitation import Imitation, ImitationSettings
from a3c.algorithms.ppo import PPO
from a3c.config.options import setting
from a3c.config.settings import ActorCriticSettings, NetworkSettings
from a3c.config.values import count
from a3c.envs.task import Task
from a3c.experience.rollout import Rollout
from a3c.policy.actor_critic import ActorCriticNetwork
from a3c.policy.discriminator import Discriminator
from a3c.policy.network import AUXILIARY, as_tensors
from a3c.policy.normalizer import Tensors

_MAX_HORIZON = 1000
_LAST_STEP_WEIGHT = 10

PRESETS: Presets = {
    # A short horizon suits a reward that judges each step.
    "default": {**PPO.presets["default"], "adaptive_gamma": False, "gamma": 0.97},
    "image": {**PPO.presets["image"], "demonstration_batch": 128},
}


class GailSettings(ImitationSettings):
    title = "GAIL"

    discriminator_steps: int = setting(
        2, count(1, 1000), "N", "updates of the discriminator for each rollout"
    )


class _Steps(NamedTuple):
    observations: Tensors
    actions: Tensor
    terminated: Tensor


class GAIL(Imitation):
    Settings = GailSettings
    presets = PRESETS

    settings: GailSettings

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ActorCriticSettings
    ) -> ActorCriticNetwork:
        network = super().build_network(task, shape, settings)
        network.add_module(AUXILIARY, Discriminator(task, shape))
        return network

    def __init__(self, settings: GailSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._horizon = 1 / max(1 - settings.gamma, 1 / _MAX_HORIZON)
        self._shown_rows = _weighted_rows(self.demonstrations.terminated)

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        seen = {key: self._rows(x[:-1]) for key, x in rollout.observations.items()}
        own = _Steps(seen, self._rows(rollout.actions), self._rows(rollout.terminated))
        played, metrics = ~rollout.idle, {}
        rows = _weighted_rows(rollout.terminated.ravel())
        rows = rows[played.ravel()[rows]] if played.any() else rows
        for _ in range(self.settings.discriminator_steps * self.network.has_statistics):
            metrics = self._discriminate(own, rows)
        with torch.no_grad():
            rewards = functional.softplus(self._logits(own)).cpu().numpy()
        np.copyto(rollout.rewards, rewards.reshape(played.shape), where=played)
        # Every step pays, so an end would be shunned even where the expert seeks it. Instead the
        # last step counts as going on for ever (after Kostrikov et al. 2019).
        rollout.rewards[rollout.terminated & played] *= self._horizon
        metrics["imitation_reward"] = float(rewards.mean())
        return metrics | super().update(rollout, steps)

    def _logits(self, steps: _Steps) -> Tensor:
        inputs = self.network.normalizer(steps.observations)
        logits: Tensor = self.network.get_submodule(AUXILIARY)(inputs, *steps[1:])
        return logits

    def _discriminate(self, own: _Steps, own_rows: np.ndarray) -> Metrics:
        self.weights.pull()
        size, shown = self.settings.demonstration_batch, self.demonstrations
        rows = self.tensor(self.random.choice(own_rows, size))
        seen = {key: x[rows] for key, x in own.observations.items()}
        fake = self._logits(_Steps(seen, own.actions[rows], own.terminated[rows]))
        drawn = self.random.choice(self._shown_rows, size)
        observations, actions = shown.take(drawn)
        seen, ends = as_tensors(observations, self._device), self.tensor(shown.terminated[drawn])
        real = self._logits(_Steps(seen, self.tensor(actions), ends))
        errors = torch.cat([fake, -real])
        loss = functional.softplus(errors).mean()
        self.optimizer.step(loss, AUXILIARY)
        accuracy = (errors < 0).float().mean()
        return {"discriminator_loss": loss.item(), "discriminator_accuracy": accuracy.item()}


def _weighted_rows(terminated: np.ndarray) -> np.ndarray:
    """Last steps are rare and pay much, so the discriminator sees them more often."""
    return np.arange(len(terminated)).repeat(np.where(terminated, _LAST_STEP_WEIGHT, 1))
