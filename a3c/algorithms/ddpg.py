"""DDPG (Lillicrap et al. 2016): a deterministic actor that maximises its critic's value."""

from typing import ClassVar

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Loss, Presets
from a3c.algorithms.off_policy import CONTROL_PRESETS, OffPolicy, Transitions
from a3c.config.learning import NetworkSettings, ReplaySettings
from a3c.config.options import setting
from a3c.config.values import real
from a3c.context import Metrics
from a3c.envs.task import Task
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import DeterministicNetwork
from a3c.rules.base import Rule, Setup

PRESETS: Presets = {
    **CONTROL_PRESETS,
    "goal": {**CONTROL_PRESETS["goal"], "action_noise": 0.2, "epsilon": 0.2, "action_penalty": 0.2},
}


# fmt: off
class DdpgSettings(ReplaySettings):
    title = "DDPG and TD3"

    action_noise: float = setting(0.1, real(0, 10), "X",
        "std of the exploration noise, in half action ranges", aliases=("exploration_noise",))
    action_penalty: float = setting(0.0, real(0, 1000), "X",
        "weight of the squared action in the actor's loss")
# fmt: on


class TargetClipping(Rule):
    """No return lies beyond what the rewards could sum to (Andrychowicz et al. 2017).

    Carried out by `DDPG._value_range`. The range of the rewards is saved with the network.
    """

    name, setting = "target-clipping", "her"
    summary = "clips target values to the range of the rewards so far, divided by 1 - gamma"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and run.settings["gamma"] < 1


class DDPG(OffPolicy):
    Settings = DdpgSettings
    presets = PRESETS
    compilable = True
    own_rules: ClassVar[tuple[type[Rule], ...]] = (TargetClipping,)
    paper_rules = (*OffPolicy.paper_rules, TargetClipping.name)
    actions = ("bounded",)
    critics = 1
    actor_delay = 1  # updates of the critics for each of the actor

    settings: DdpgSettings
    network: DeterministicNetwork

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: DdpgSettings
    ) -> DeterministicNetwork:
        return DeterministicNetwork(task, shape, cls.critics, bounded=bool(settings.her))

    def choose(self, observation: Tensors, state: Tensor) -> Tensor:
        actions = self.network.act(observation, state, greedy=True)[0]
        return (actions + self.settings.action_noise * torch.randn_like(actions)).clamp(-1, 1)

    def target_noise(self, actions: Tensor) -> Tensor | None:
        """Return the noise to add to the target policy's actions, shaped like `actions`."""
        return None

    def learn(self, batch: Transitions) -> Metrics:
        network, settings = self.network, self.settings
        noise, value_range = self.target_noise(batch.actions), self._value_range(batch.rewards)
        metrics = self.minimize(self.critic_loss, batch, noise, value_range, group="critic")
        if self.updates % self.actor_delay == 0:
            metrics = self.minimize(self.actor_loss, batch, group="actor") | metrics
            self.weights.soft_update(network.actor_target, network.actor, settings.polyak)
            self.weights.soft_update(network.critic_target, network.critic, settings.polyak)
        return metrics

    def critic_loss(
        self, batch: Transitions, noise: Tensor | None, value_range: Tensor | None
    ) -> Loss:
        """The critics' TD error.

        Args:
            noise: Added to the target policy's actions, [B, action width].
            value_range: The lowest and the highest value to bootstrap from, [2].
        """
        network = self.network
        with torch.no_grad():
            actions = network.actor_target(batch.next_inputs).tanh()
            if noise is not None:
                actions = (actions + noise).clamp(-1, 1)
            next_values = losses.twin_minimum(network.critic_target(batch.next_inputs, actions))
            if value_range is not None:
                next_values = next_values.clamp(value_range[0], value_range[1])
            targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        return self.critic_error(network.critic(batch.inputs, batch.actions), targets)

    def actor_loss(self, batch: Transitions) -> Loss:
        """Minus the first critic's value of the actor's actions, plus the action penalty."""
        actions = self.network.actor(batch.inputs).tanh()
        loss = -self.network.critic(batch.inputs, actions, first_only=True).mean()
        return loss + self.settings.action_penalty * actions.square().mean(), {"policy_loss": loss}

    def _value_range(self, rewards: Tensor) -> Tensor | None:
        if TargetClipping.name not in self.context.rules:
            return None
        horizon = 1 / (1 - self.gamma)
        return rewards.new_tensor(
            [x * horizon for x in self.weights.widen("reward_range", rewards)]
        )
