"""Double DQN (van Hasselt et al. 2016) on n-step returns."""

import torch
from torch import Tensor
from torch.nn import functional

from a3c.algorithms.off_policy import OffPolicyAlgorithm, Transitions
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import QNetwork
from a3c.shared.parameters import Parameters


class Dqn(OffPolicyAlgorithm[QNetwork]):
    def _choose(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.act(observation, state, greedy=True)[0]

    def _learn(self, batch: Transitions, params: Parameters) -> dict[str, float]:
        network = self.network
        with torch.no_grad():
            best = network.q(batch.next_inputs).argmax(1, keepdim=True)
            next_values = network.q_target(batch.next_inputs).gather(1, best).squeeze(1)
            targets = batch.rewards + batch.discounts * next_values
        values = network.q(batch.inputs).gather(1, batch.actions).squeeze(1)
        loss = functional.smooth_l1_loss(values, targets)
        norm = params.step(loss, "q")
        params.blend(network.q_target, network.q, self._settings.polyak)
        return {"grad_norm": norm, "value_loss": loss.item(), "q_mean": values.mean().item()}
