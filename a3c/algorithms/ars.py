"""Augmented Random Search (Mania et al. 2018), in its form V2-t.

A worker's envs play pairs of opposite changes to the weights. When each has finished an episode,
the worker steps towards the better side of its best pairs, and draws new ones.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from a3c.algorithms.base import Algorithm, Context, Metrics, Presets
from a3c.config.options import setting
from a3c.config.settings import AlgorithmSettings, NetworkSettings
from a3c.config.values import positive, real
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.experience.collector import Decision
from a3c.experience.rollout import Rollout
from a3c.policy.normalizer import Tensors
from a3c.policy.search import SearchNetwork

PRESETS: Presets = {
    "default": {
        "gamma": 1,
        "layers": 0,
        "hidden_size": 16,
        "envs_per_worker": 8,
        "num_steps": 25,  # divides the usual time limits, so that no step is played in vain
        "optimizer": "sgd",
        "lr": 0.1,  # a choice depends on no scale, so growing weights would drown the changes
        "decay_steps": 200_000,
        "max_grad_norm": 1e6,  # the step is already in units of the returns' spread
    },
    "continuous": {"lr": 0.2},
    "image": {"model": "mlp", "hidden_size": 16},
}


# fmt: off
class ArsSettings(AlgorithmSettings):
    title = "random search"

    delta_std: float = setting(0.25, positive, "X",
        "spread of the changes tried, as they show in a layer's outputs")
    top_share: float = setting(0.5, real(0, 1, above=True), "F",
        "share of a worker's pairs of envs, the best ones, that make its step")
# fmt: on


class ARS(Algorithm):
    Settings = ArsSettings
    presets = PRESETS
    fewest_envs = 4
    teams = 8

    settings: ArsSettings
    network: SearchNetwork

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ArsSettings
    ) -> SearchNetwork:
        if shape.model != "mlp":
            raise BadInput("ARS varies a linear policy or an MLP; drop --model")
        return SearchNetwork(task, shape)

    def __init__(self, settings: ArsSettings, context: Context) -> None:
        super().__init__(settings, context)
        # Other workers move the weights and statistics, but a trial must stay as it began.
        self._centre = copy.deepcopy(self.network)
        self._spreads = self.network.spreads()
        self._trial: _Trial | None = None

    @torch.inference_mode()
    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        if self._trial is None:
            self._begin(len(state))
        return Decision(self._centre.act_as(self._variants, observation), state)

    def _begin(self, envs: int) -> None:
        self._centre.load_state_dict(self.network.state_dict())
        self._centre_version = self.weights.version
        self._trial = _Trial(envs, self.settings.gamma)
        self._directions = self._spreads * torch.randn_like(self._spreads.expand(envs // 2, -1))
        spare = self._spreads.new_zeros(envs % 2, len(self._spreads))
        changes = torch.cat([self._directions, -self._directions, spare])
        self._variants = self._centre.variants(self.settings.delta_std * changes)

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        trial, normalizer = self._trial, self.network.normalizer
        assert trial is not None
        # Until the inputs' scales are known, the changes tried are of no known size.
        blind = normalizer.enabled and not all(x.count for x in normalizer.statistics())
        seen = {
            key: torch.from_numpy(x[1:]).flatten(0, 1) for key, x in rollout.observations.items()
        }
        self.weights.update_statistics(normalizer.samples(seen))
        trial.add(rollout)
        # Under MPI every rank must take as many steps as the others.
        judged = all(self.context.ranks.all_gather(trial.is_complete))
        self.wants_new_episodes = blind or judged
        if self.wants_new_episodes:
            self._trial = None
        return self._step(trial.returns) if judged and not blind else {}

    def _step(self, returns: np.ndarray) -> Metrics:
        count = len(self._directions)
        pairs = returns[: 2 * count].reshape(2, count)
        # Where scores have a ceiling many pairs tie, and those with a worse side tell the most.
        ranking = np.lexsort((pairs.min(0), -pairs.max(0)))
        best = ranking[: max(round(self.settings.top_share * count), 1)]
        spread, gains = pairs[:, best].std(), np.zeros(count, np.float32)
        if spread > 1e-9 * np.abs(pairs).max():
            gains[best] = (pairs[0, best] - pairs[1, best]) / spread / len(best)
        ascent = self.tensor(gains) @ self._directions.clone()
        # A loss with that as its gradient goes through the optimizer like any other.
        loss = -nn.utils.parameters_to_vector(self.network.parameters()) @ ascent
        self.weights.version = self._centre_version  # staleness counts from the trial's weights
        return {"grad_norm": self.optimizer.step(loss), "return_std": float(pairs.std())}


class _Trial:
    """Each env's mean return. One that ends its episode early plays more, which lessens noise."""

    def __init__(self, envs: int, gamma: float) -> None:
        self._gamma = gamma
        self._running, self._total, self._episodes, self._age = np.zeros((4, envs))

    def add(self, rollout: Rollout) -> None:
        for rewards, ended, idle in zip(rollout.rewards, rollout.ended, rollout.idle, strict=True):
            self._running += rewards * self._gamma**self._age
            self._age += 1
            if ended.any():
                self._total += self._running * ended
                self._episodes += ended & ~idle
                self._running[ended] = self._age[ended] = 0

    @property
    def is_complete(self) -> bool:
        return bool(self._episodes.all())

    @property
    def returns(self) -> np.ndarray:
        return np.asarray(self._total / self._episodes)
