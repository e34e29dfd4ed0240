"""TD3 (Fujimoto et al. 2018). DDPG is TD3 with one critic, no target noise and no delay."""

import torch
from torch import Tensor

from a3c.algorithms.off_policy import OffPolicyAlgorithm, Transitions, fit_critic
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import ControlNetwork
from a3c.shared.parameters import Parameters

_TARGET_NOISE = 0.2
_TARGET_NOISE_CLIP = 0.5
_ACTOR_DELAY = 2


class Td3(OffPolicyAlgorithm[ControlNetwork]):
    _reward_range = (0.0, 0.0)

    def _choose(self, observation: Tensors, state: Tensor) -> Tensor:
        actions = self.network.act(observation, state, greedy=True)[0]
        return (actions + self._settings.action_noise * torch.randn_like(actions)).clamp(-1, 1)

    def _learn(self, batch: Transitions, params: Parameters) -> dict[str, float]:
        network, settings = self.network, self._settings
        twin = settings.algo == "td3"
        with torch.no_grad():
            next_actions = network.actor_target(batch.next_inputs).tanh()
            if twin:
                noise = _TARGET_NOISE * torch.randn_like(next_actions)
                noise = noise.clamp(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
                next_actions = (next_actions + noise).clamp(-1, 1)
            next_values = network.critic_target(batch.next_inputs, next_actions).amin(0)
            targets = batch.rewards + batch.discounts * self._possible(next_values, batch.rewards)
        metrics = fit_critic(network.critic(batch.inputs, batch.actions), targets, params)

        delay = _ACTOR_DELAY if twin else 1
        if self._updates % delay == 0:
            actions = network.actor(batch.inputs).tanh()
            loss = -network.critic(batch.inputs, actions, first_only=True).mean()
            params.step(loss + settings.action_penalty * actions.square().mean(), "actor")
            params.blend(network.actor_target, network.actor, delay * settings.polyak)
            params.blend(network.critic_target, network.critic, delay * settings.polyak)
            metrics["policy_loss"] = loss.item()
        return metrics

    def _possible(self, values: Tensor, rewards: Tensor) -> Tensor:
        """No return lies beyond what the rewards seen so far could sum to."""
        if self._settings.gamma == 1:
            return values
        low, high = self._reward_range
        low, high = self._reward_range = (
            min(low, rewards.min().item()),
            max(high, rewards.max().item()),
        )
        horizon = 1 / (1 - self._settings.gamma)
        return values.clamp(low * horizon, high * horizon)
