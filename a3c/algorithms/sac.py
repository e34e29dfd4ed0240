"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import torch
from torch import Tensor

from a3c.algorithms.off_policy import OffPolicyAlgorithm, Transitions, fit_critic
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import ControlNetwork
from a3c.shared.parameters import Parameters


class Sac(OffPolicyAlgorithm[ControlNetwork]):
    def _choose(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.act(observation, state, greedy=False)[0]

    def _learn(self, batch: Transitions, params: Parameters) -> dict[str, float]:
        network = self.network
        temperature = network.temperature.log.detach().exp()
        with torch.no_grad():
            next_actions, next_log_probs = network.gaussian(batch.next_inputs).sample_squashed()
            next_values = network.critic_target(batch.next_inputs, next_actions).amin(0)
            targets = batch.rewards + batch.discounts * (next_values - temperature * next_log_probs)
        metrics = fit_critic(network.critic(batch.inputs, batch.actions), targets, params)

        actions, log_probs = network.gaussian(batch.inputs).sample_squashed()
        loss = (temperature * log_probs - network.critic(batch.inputs, actions).amin(0)).mean()
        params.step(loss, "actor")

        entropy, target_entropy = -log_probs.detach().mean(), -self._actions.width
        params.step(network.temperature.log * (entropy - target_entropy), "temperature")
        params.blend(network.critic_target, network.critic, self._settings.polyak)
        return metrics | {
            "policy_loss": loss.item(),
            "entropy": entropy.item(),
            "temperature": temperature.item(),
        }
