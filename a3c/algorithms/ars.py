"""Augmented Random Search (Mania et al. 2018), in its form V2-t.

Each pair of a worker's envs plays a random perturbation of the weights and its opposite. When
every env has finished an episode, the worker steps towards the better side of its best pairs.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from a3c.algorithms.base import Algorithm, Presets
from a3c.config.learning import AlgorithmSettings, NetworkSettings
from a3c.config.options import setting
from a3c.config.values import positive, real
from a3c.context import Context, Metrics
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.experience.collector import Decision
from a3c.experience.rollout import Rollout
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors
from a3c.policy.search import SearchNetwork
from a3c.rules.inputs import StatisticsWarmup

PRESETS: Presets = {
    "default": {
        "gamma": 1,
        "layers": 0,
        "hidden_size": 16,
        "envs_per_worker": 8,
        "num_steps": 25,  # divides the usual time limits, so that no step is played in vain
        "optimizer": "sgd",
        "lr": 0.1,  # an argmax ignores scale, so large weights would drown the perturbations
        "decay_steps": 200_000,
        "max_grad_norm": None,  # the step is already divided by the std of the returns
    },
    "continuous": {"lr": 0.2},
    "image": {"model": "mlp", "hidden_size": 16},
}


# fmt: off
class ArsSettings(AlgorithmSettings):
    title = "random search"

    delta_std: float = setting(0.25, positive, "X",
        "std of the perturbations, as they show in a layer's outputs")
    top_share: float = setting(0.5, real(0, 1, above=True), "F",
        "share of a worker's pairs of envs, the best ones, that make its step")
# fmt: on


class ARS(Algorithm):
    Settings = ArsSettings
    presets = PRESETS
    compilable = True
    paper_rules = (*Algorithm.paper_rules, "observation-normalization")
    waits_for_statistics = True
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
        self._stds = self.network.perturbation_stds()
        self._trial: _Trial | None = None

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        if self._trial is None:
            self._begin(len(state))
        return Decision(self.compiler.call(self._centre.act_as, self._variants, observation), state)

    def _begin(self, envs: int) -> None:
        self._centre.load_state_dict(self.network.state_dict())
        self._centre_version = self.weights.version
        self._trial = _Trial(envs, self.settings.gamma)
        self._directions = self._stds * torch.randn_like(self._stds.expand(envs // 2, -1))
        spare = self._stds.new_zeros(envs % 2, len(self._stds))
        changes = torch.cat([self._directions, -self._directions, spare])
        self._variants = self._centre.variants(self.settings.delta_std * changes)

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        trial, normalizer = self._trial, self.network.normalizer
        assert trial is not None
        has_statistics = not normalizer.enabled or all(x.count for x in normalizer.statistics())
        is_warming_up = StatisticsWarmup.name in self.context.rules and not has_statistics
        self.weights.update_statistics(normalizer.samples(as_tensors(rollout.observed())))
        trial.add(rollout)
        # Under MPI every rank must take as many steps as the others.
        is_complete = all(self.context.ranks.all_gather(trial.is_complete))
        self.wants_new_episodes = is_warming_up or is_complete
        if self.wants_new_episodes:
            self._trial = None
        return self._step(trial.returns) if is_complete and not is_warming_up else {}

    def _step(self, returns: np.ndarray) -> Metrics:
        count = len(self._directions)
        pairs = returns[: 2 * count].reshape(2, count)
        # Where scores have a ceiling many pairs tie, so the tie goes to the widest gap.
        ranking = np.lexsort((pairs.min(0), -pairs.max(0)))
        best = ranking[: max(round(self.settings.top_share * count), 1)]
        std, gains = pairs[:, best].std(), np.zeros(count, np.float32)
        if std > 1e-9 * np.abs(pairs).max():
            gains[best] = (pairs[0, best] - pairs[1, best]) / std / len(best)
        ascent = self.tensor(gains) @ self._directions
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
        for rewards, ended, valid in zip(
            rollout.rewards, rollout.ended, rollout.valid, strict=True
        ):
            self._running += rewards * self._gamma**self._age
            self._age += 1
            if ended.any():
                self._total += self._running * ended
                self._episodes += ended & valid
                self._running[ended] = self._age[ended] = 0

    @property
    def is_complete(self) -> bool:
        return bool(self._episodes.all())

    @property
    def returns(self) -> np.ndarray:
        return np.asarray(self._total / self._episodes)
