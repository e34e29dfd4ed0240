"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Metrics
from a3c.algorithms.fast_updates import FastSac
from a3c.algorithms.off_policy import CONTROL_PRESETS, OffPolicy, Transitions
from a3c.config.options import setting
from a3c.config.settings import NetworkSettings, ReplaySettings
from a3c.config.values import positive
from a3c.envs.task import Task
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import SquashedGaussianNetwork


class SacSettings(ReplaySettings):
    title = "SAC"

    temperature: float = setting(0.1, positive, "X", "first value of the entropy weight")


class SAC(OffPolicy):
    Settings = SacSettings
    presets = CONTROL_PRESETS
    Fast = FastSac
    actions = ("bounded",)

    network: SquashedGaussianNetwork

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: SacSettings
    ) -> SquashedGaussianNetwork:
        return SquashedGaussianNetwork(task, shape, settings.temperature)

    def choose(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.act(observation, state, greedy=False)[0]

    def learn(self, batch: Transitions) -> Metrics:
        network, wanted = self.network, -self.context.task.actions.width
        metrics: Metrics = (self.fast or self._step)(batch, wanted)
        self.weights.soft_update(network.critic_target, network.critic, self.settings.polyak)
        return metrics

    def _step(self, batch: Transitions, target_entropy: float) -> Metrics:
        network = self.network
        temperature = network.temperature.log.detach().exp()
        with torch.no_grad():
            next_actions, next_log_probs = network.gaussian(batch.next_inputs).sample_squashed()
            lower = losses.twin_minimum(network.critic_target(batch.next_inputs, next_actions))
            next_values = losses.soft_values(lower, next_log_probs, temperature)
            targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        metrics = self.fit_critic(network.critic(batch.inputs, batch.actions), targets)

        actions, log_probs = network.gaussian(batch.inputs).sample_squashed()
        lower = losses.twin_minimum(network.critic(batch.inputs, actions))
        loss = -losses.soft_values(lower, log_probs, temperature).mean()
        self.optimizer.step(loss, "actor")

        entropy = -log_probs.detach().mean()
        self.optimizer.step(
            losses.temperature_loss(network.temperature.log, entropy, target_entropy), "temperature"
        )
        return metrics | {
            "policy_loss": loss.item(),
            "entropy": entropy.item(),
            "temperature": temperature.item(),
        }
