"""Double DQN (van Hasselt et al. 2016) on n-step returns."""

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.base import Loss, Presets
from a3c.algorithms.off_policy import OffPolicy, Transitions
from a3c.config.learning import NetworkSettings, ReplaySettings
from a3c.config.options import setting
from a3c.config.values import boolean
from a3c.context import Metrics
from a3c.envs.task import Task
from a3c.policy.distributions import masked
from a3c.policy.normalizer import Tensors
from a3c.policy.off_policy import QNetwork
from a3c.rules.base import Rule

PRESETS: Presets = {
    "default": {
        "envs_per_worker": 8,
        "num_steps": 4,
        "hidden_size": 128,
        "batch_size": 128,
        "updates_per_step": 0.125,
        "n_step": 3,
        "polyak": 0.02,
        "epsilon": 0.03,
        "exploration_steps": 20_000,
        "max_grad_norm": 10,
        "replay_size": 200_000,
        "normalize_rewards": True,
        "squared_error": True,
        "adaptive_gamma": True,
        "decay_steps": 200_000,  # at a constant rate, close values keep changing places
    },
    "image": {
        "envs_per_worker": 16,
        "batch_size": 64,
        "updates_per_step": 0.03125,
        "lr": 3e-4,
        "decay_steps": None,
        "polyak": 0.01,
        "epsilon": 0.01,
        "warmup_steps": 10_000,
        "exploration_steps": 100_000,
    },
    "atari": {
        "replay_size": 500_000,
        **dict.fromkeys(("normalize_rewards", "squared_error", "adaptive_gamma"), False),
    },
    "goal": {
        "hidden_size": 256,
        "layers": 1,
        "adaptive_gamma": False,
        "gamma": 0.9,
        "decay_steps": None,
        "n_step": 1,
        "epsilon": 0.1,
        "exploration_steps": 0,
    },
}


class DqnSettings(ReplaySettings):
    title = "DQN"

    squared_error: bool = setting(
        False, boolean, "BOOL", "fit the values by the squared error, in place of Huber's loss"
    )


class SquaredError(Rule):
    """Huber's loss leans towards the median target, so it overlooks a rare large reward or loss."""

    name, setting, off = "squared-error", "squared_error", False
    summary = "fits the values by the squared error, in place of Huber's loss"


class DQN(OffPolicy):
    Settings = DqnSettings
    own_rules = (SquaredError,)
    presets = PRESETS
    compilable = True
    paper_rules = (*OffPolicy.paper_rules, "random-warmup", "epsilon-greedy", "epsilon-decay")
    actions = ("discrete",)

    settings: DqnSettings
    network: QNetwork

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ReplaySettings
    ) -> QNetwork:
        return QNetwork(task, shape)

    def choose(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.act(observation, state, greedy=True)[0]

    def learn(self, batch: Transitions) -> Metrics:
        metrics = self.minimize(self.loss, batch, group="q")
        if self.updates % self.settings.target_period == 0:
            self.weights.soft_update(self.network.q_target, self.network.q, self.settings.polyak)
        return metrics

    def loss(self, batch: Transitions) -> Loss:
        """The error of the taken actions' values from their double-Q targets."""
        network = self.network
        with torch.no_grad():
            online = masked(network.q(batch.next_inputs), batch.next_mask)
            next_values = losses.double_q_values(online, network.q_target(batch.next_inputs))
            targets = losses.td_targets(batch.rewards, batch.discounts, next_values)
        values = network.q(batch.inputs).gather(1, batch.actions).squeeze(1)
        if self.settings.squared_error:
            loss = 0.5 * losses.squared_error(values, targets)
        else:
            loss = losses.huber_error(values, targets)
        return loss, {"value_loss": loss, "q_mean": values.mean()}
