"""The gradient steps of SAC, DDPG, TD3 and DQN on vector inputs, differentiated by hand.

Each is the same step as in its algorithm's file, and is tested against that.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from a3c import losses
from a3c.algorithms.off_policy import Transitions
from a3c.context import Metrics
from a3c.optim.optimizer import Optimizer
from a3c.policy.dense_pass import DensePass
from a3c.policy.distributions import masked
from a3c.policy.off_policy import (
    LOG_STD_RANGE,
    ControlNetwork,
    DeterministicNetwork,
    QNetwork,
    SquashedGaussianNetwork,
    dueling_values,
)


def _vector(inputs: dict[str, Tensor]) -> Tensor:
    parts = list(inputs.values())
    return torch.cat(parts, 1) if parts[1:] else parts[0]


class _Control:
    def __init__(self, network: ControlNetwork, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._actor = DensePass(network.actor)
        self._critic = DensePass(*network.critic.estimates)
        self._critic_target = DensePass(*network.critic_target.estimates)

    def next_values(self, batch: Transitions, actions: Tensor) -> Tensor:
        joined = torch.cat([_vector(batch.next_inputs), actions], 1)
        return losses.twin_minimum(self._critic_target.forward(joined)[0]).squeeze(1)

    def fit_critic(self, batch: Transitions, next_values: Tensor) -> Metrics:
        targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        values, trace = self._critic.forward(torch.cat([_vector(batch.inputs), batch.actions], 1))
        errors = values - targets[:, None]
        gradients = self._critic.weight_gradients(errors * (2 / errors.numel()), trace)
        return {
            "grad_norm": self._optimizer.step(gradients, "critic"),
            "value_loss": errors.square().mean().item(),
            "q_mean": values.mean().item(),
        }

    @staticmethod
    def _climb(critic: DensePass, batch: Transitions, actions: Tensor) -> tuple[float, Tensor]:
        """The mean of the lower estimate, and its gradient by the actions."""
        values, trace = critic.forward(torch.cat([_vector(batch.inputs), actions], 1))
        lower, which = values.min(0, keepdim=True)
        gradient = torch.zeros_like(values).scatter_(0, which, 1 / len(actions))
        return lower.mean().item(), critic.input_gradient(gradient, trace)[:, -actions.shape[1] :]


class FastSac(_Control):
    def __init__(self, network: SquashedGaussianNetwork, optimizer: Optimizer) -> None:
        super().__init__(network, optimizer)
        self._log_temperature = network.temperature.log.detach()

    def __call__(self, batch: Transitions, target_entropy: float | None) -> Metrics:
        temperature, size = math.exp(self._log_temperature), len(batch.rewards)
        # One pass of the actor serves the next observations and then the present ones.
        both = torch.cat([_vector(batch.next_inputs), _vector(batch.inputs)])
        outputs, trace = self._actor.forward(both)
        mean, free_log_std = outputs[0].chunk(2, 1)
        log_std = free_log_std.clamp(*LOG_STD_RANGE)
        noise = torch.randn_like(log_std)
        deviation = log_std.exp().mul_(noise)
        raw = mean + deviation
        actions = raw.tanh()
        # The Gaussian's log-density, less the log of tanh's slope.
        terms = functional.softplus(raw, -2).mul_(-4).add_(raw, alpha=2).sub_(log_std)
        log_probs = terms.addcmul_(noise, noise, value=-0.5).sum(1)
        log_probs -= noise.shape[1] * math.log(4 * math.sqrt(2 * math.pi))

        lower = self.next_values(batch, actions[:size])
        metrics = self.fit_critic(batch, lower.sub_(log_probs[:size], alpha=temperature))

        actions, weight = actions[size:], temperature / size
        value, slope = self._climb(self._critic, batch, actions)
        by_raw = (actions.square() - 1).mul_(slope).add_(actions, alpha=2 * weight)
        by_log_std = (by_raw * deviation[size:]).sub_(weight).mul_((log_std == free_log_std)[size:])
        present = [tuple(x[:, size:] for x in kept) for kept in trace]
        gradient = torch.cat([by_raw, by_log_std], 1)[None]
        self._optimizer.step(self._actor.weight_gradients(gradient, present), "actor")

        entropy = -log_probs[size:].mean()
        if target_entropy is not None:
            self._optimizer.step([entropy - target_entropy], "temperature")
        return metrics | {
            "policy_loss": -value - temperature * entropy.item(),
            "entropy": entropy.item(),
            "temperature": temperature,
        }


class FastDdpg(_Control):
    def __init__(self, network: DeterministicNetwork, optimizer: Optimizer) -> None:
        super().__init__(network, optimizer)
        self._actor_target = DensePass(network.actor_target)
        self._first_critic = DensePass(network.critic.estimates[0])

    def target_values(self, batch: Transitions, noise: Tensor | None) -> Tensor:
        actions = self._actor_target.forward(_vector(batch.next_inputs))[0][0].tanh_()
        return self.next_values(batch, actions if noise is None else (actions + noise).clamp(-1, 1))

    def fit_actor(self, batch: Transitions, action_penalty: float) -> float:
        outputs, trace = self._actor.forward(_vector(batch.inputs))
        actions = outputs[0].tanh_()
        value, slope = self._climb(self._first_critic, batch, actions)
        gradient = slope.sub_(actions, alpha=2 * action_penalty / actions.numel())
        gradient = (actions.square() - 1).mul_(gradient)[None]
        self._optimizer.step(self._actor.weight_gradients(gradient, trace), "actor")
        return -value


class FastDqn:
    def __init__(self, network: QNetwork, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._q, self._both = DensePass(network.q), DensePass(network.q, network.q_target)

    def __call__(self, batch: Transitions) -> Metrics:
        online, target = dueling_values(self._both.forward(_vector(batch.next_inputs))[0])
        next_values = losses.double_q_values(masked(online, batch.next_mask), target)
        targets = losses.td_targets(batch.rewards, batch.discounts, next_values)[:, None]
        outputs, trace = self._q.forward(_vector(batch.inputs))
        values = dueling_values(outputs[0]).gather(1, batch.actions)
        slopes = (values - targets).clamp_(-1, 1).div_(len(values))  # of the Huber loss
        by_advantage = (slopes / -online.shape[1]).expand_as(online)
        by_advantage = by_advantage.scatter_add(1, batch.actions, slopes)
        gradients = self._q.weight_gradients(torch.cat([slopes, by_advantage], 1)[None], trace)
        return {
            "grad_norm": self._optimizer.step(gradients, "q"),
            "value_loss": functional.smooth_l1_loss(values, targets).item(),
            "q_mean": values.mean().item(),
        }
