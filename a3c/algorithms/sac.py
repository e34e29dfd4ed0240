"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Loss
from a3c.algorithms.off_policy import CONTROL_PRESETS, OffPolicy, Transitions
from a3c.config.learning import NetworkSettings, ReplaySettings
from a3c.config.options import setting
from a3c.config.values import positive
from a3c.context import Metrics
from a3c.envs.task import Task
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import SquashedGaussianNetwork
from a3c.rules.base import Rule


class SacSettings(ReplaySettings):
    title = "SAC"

    temperature: float = setting(0.1, positive, "X", "first value of the entropy weight")


class EntropyTuning(Rule):
    """Without it, the temperature stays at --temperature. Carried out by `SAC.learn`."""

    name = "entropy-tuning"
    summary = (
        "learns the temperature, from {temperature:g}, for an entropy of -{run.task.actions.width}"
    )


class SAC(OffPolicy):
    Settings = SacSettings
    presets = CONTROL_PRESETS
    compilable = True
    own_rules = (EntropyTuning,)
    paper_rules = (*OffPolicy.paper_rules, EntropyTuning.name)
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
        network = self.network
        next_noise, noise = torch.randn_like(batch.actions), torch.randn_like(batch.actions)
        metrics = self.minimize(self.critic_loss, batch, next_noise, group="critic")
        metrics = self.minimize(self.actor_loss, batch, noise, group="actor") | metrics
        if EntropyTuning.name in self.context.rules:
            self.minimize(self.temperature_loss, metrics["entropy"], group="temperature")
        if self.updates % self.settings.target_period == 0:
            self.weights.soft_update(network.critic_target, network.critic, self.settings.polyak)
        return metrics

    def critic_loss(self, batch: Transitions, noise: Tensor) -> Loss:
        """The critics' soft TD error. `noise`, shaped like the actions, samples the next ones."""
        network = self.network
        with torch.no_grad():
            actions, log_probs = network.gaussian(batch.next_inputs).sample_squashed(noise)
            lower = losses.twin_minimum(network.critic_target(batch.next_inputs, actions))
            next_values = losses.soft_values(lower, log_probs, network.temperature.log.exp())
            targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        return self.critic_error(network.critic(batch.inputs, batch.actions), targets)

    def actor_loss(self, batch: Transitions, noise: Tensor) -> Loss:
        """Minus the soft value of the actions that `noise`, shaped like the actions, samples."""
        network, temperature = self.network, self.network.temperature.log.detach().exp()
        actions, log_probs = network.gaussian(batch.inputs).sample_squashed(noise)
        lower = losses.twin_minimum(network.critic(batch.inputs, actions))
        loss = -losses.soft_values(lower, log_probs, temperature).mean()
        return loss, {"policy_loss": loss, "entropy": -log_probs.mean(), "temperature": temperature}

    def temperature_loss(self, entropy: Tensor) -> Loss:
        """The loss that moves the policy's `entropy`, a scalar, to minus the number of actions."""
        target = -self.context.task.actions.width
        return losses.temperature_loss(self.network.temperature.log, entropy, target), {}
