"""DDPG (Lillicrap et al. 2016): a deterministic actor that climbs its critic."""

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Metrics, Presets
from a3c.algorithms.fast_updates import FastDdpg
from a3c.algorithms.off_policy import CONTROL_PRESETS, OffPolicy, Transitions
from a3c.config.options import setting
from a3c.config.settings import NetworkSettings, ReplaySettings
from a3c.config.values import real
from a3c.envs.task import Task
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import DeterministicNetwork

PRESETS: Presets = {
    **CONTROL_PRESETS,
    "goal": {**CONTROL_PRESETS["goal"], "action_noise": 0.2, "epsilon": 0.2, "action_penalty": 0.2},
}


# fmt: off
class DdpgSettings(ReplaySettings):
    title = "DDPG and TD3"

    action_noise: float = setting(0.1, real(0, 10), "X",
        "exploration noise, in half action ranges", aliases=("exploration_noise",))
    action_penalty: float = setting(0.0, real(0, 1000), "X",
        "weight of the squared action in the actor's loss")
# fmt: on


class DDPG(OffPolicy):
    Settings = DdpgSettings
    presets = PRESETS
    Fast = FastDdpg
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

    def smooth(self, target_actions: Tensor) -> Tensor:
        return target_actions

    def learn(self, batch: Transitions) -> Metrics:
        network, settings, fast = self.network, self.settings, self.fast
        if fast:
            next_values = self._bounded(fast.target_values(batch, self.smooth), batch.rewards)
            metrics: Metrics = fast.fit_critic(batch, next_values)
        else:
            metrics = self._step_critic(batch)
        if self.updates % self.actor_delay == 0:
            fit_actor = fast.fit_actor if fast else self._step_actor
            metrics["policy_loss"] = fit_actor(batch, settings.action_penalty)
            polyak = 1 - (1 - settings.polyak) ** self.actor_delay
            self.weights.soft_update(network.actor_target, network.actor, polyak)
            self.weights.soft_update(network.critic_target, network.critic, polyak)
        return metrics

    def _step_critic(self, batch: Transitions) -> Metrics:
        network = self.network
        with torch.no_grad():
            next_actions = self.smooth(network.actor_target(batch.next_inputs).tanh())
            estimates = network.critic_target(batch.next_inputs, next_actions)
            next_values = self._bounded(losses.twin_minimum(estimates), batch.rewards)
            targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        return self.fit_critic(network.critic(batch.inputs, batch.actions), targets)

    def _step_actor(self, batch: Transitions, action_penalty: float) -> float:
        actions = self.network.actor(batch.inputs).tanh()
        loss = -self.network.critic(batch.inputs, actions, first_only=True).mean()
        self.optimizer.step(loss + action_penalty * actions.square().mean(), "actor")
        return float(loss.item())

    def _bounded(self, values: Tensor, rewards: Tensor) -> Tensor:
        """No return lies beyond what the rewards so far could sum to (Andrychowicz et al. 2017)."""
        if not self.settings.her or self.settings.gamma == 1:
            return values
        low, high = self.weights.widen("reward_range", rewards)
        horizon = 1 / (1 - self.settings.gamma)
        return values.clamp(low * horizon, high * horizon)
