"""Rules for an actor-critic's returns and advantages."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from a3c.context import Context
from a3c.experience.rollout import Rollout
from a3c.policy.actor_critic import VALUE_MEMORY
from a3c.rules.base import Rule, Update
from a3c.rules.measurements import weight_of


class AdaptiveLambda(Rule):
    """Sets the trace length, 1 / (1 - lambda), in proportion to the critic's explained variance.

    When rewards depend little on actions, a smaller lambda lowers the variance of the advantages.
    """

    name, setting, off = "adaptive-lambda", "adaptive_lambda", False
    summary = "raises lambda from 0.67 to {gae_lambda:g} with the critic's explained variance"
    min_trace, max_trace = 3, 200  # steps
    memory = 20  # rollouts of each learner, over which the explained variance is averaged
    initial_state: ClassVar[Mapping[str, float]] = {"explained_variance": 0.0}

    def gae_lambda(self, gae_lambda: float) -> float:
        explained = self.state["explained_variance"]
        longest = 1 / max(1 - gae_lambda, 1 / self.max_trace)
        trace = self.min_trace + (longest - self.min_trace) * max(explained, 0)
        self.metrics["gae_lambda"] = min(1 - 1 / trace, gae_lambda)
        return self.metrics["gae_lambda"]

    def after_update(self, update: Update) -> None:
        if math.isfinite(latest := update.metrics.get("explained_variance", math.nan)):
            # Every Hogwild learner adds to the same average, and each MPI rank has its own.
            memory = self.memory * self.context.learners / self.context.ranks.size
            self.state["explained_variance"] += (latest - self.state["explained_variance"]) / memory


class ValueNormalization(Rule):
    """Carried out by the network's `value_statistics`, so that rewards may have any scale."""

    name, setting, off = "value-normalization", "normalize_values", False
    summary = f"standardises the critic's targets by those of the last {VALUE_MEMORY:,} steps"


class AdvantageNormalization(Rule):
    """Standardises the advantages over all the rollouts that make one update of the weights.

    Under MPI those are the rollouts of all ranks. With gradient accumulation, as many of this
    worker's own latest rollouts stand in for those of the others.
    """

    name, setting, off = "advantage-normalization", "normalize_advantages", False
    summary = "standardises the advantages of each rollout"

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._moments = deque[Any](maxlen=context.accumulation_size)

    def advantages(self, advantages: Tensor, rollout: Rollout) -> Tensor:
        # The moments are in the rewards' units, since the critic's change between rollouts.
        network: Any = self.context.weights.network
        scale = float(network.value_statistics.scale)
        valid = advantages.double().cpu().numpy()[rollout.valid.ravel()] / scale
        own = [_variance_and_mean(valid)] if valid.size else []
        self._moments.append([x for rank in self.context.ranks.all_gather(own) for x in rank])
        if not self._moments[-1]:
            return advantages
        variances, means = zip(*(x for moments in self._moments for x in moments), strict=True)
        between, mean = _variance_and_mean(np.array(means))
        std = math.sqrt(sum(variances) / len(variances) + between)
        if RunningAdvantageStd.name in self.context.rules:
            std = RunningAdvantageStd.add(std, rollout, self.settings, self.context)
            self.metrics["advantage_std"] = self.state["advantage_std"]
        return (advantages - mean * scale) / (std * scale) if std * scale > 1e-8 else advantages


def _variance_and_mean(x: np.ndarray) -> tuple[float, float]:
    """On so few numbers, NumPy's own `var` and `mean` take several times as long."""
    mean = float(x.sum()) / len(x)
    return float(np.square(x - mean).sum()) / len(x), mean


class RunningAdvantageStd(Rule):
    """Makes `AdvantageNormalization` divide by the std of many rollouts, instead of each one's.

    A rollout's own std shrinks just those rollouts that hold a rare large reward or loss. The
    policy would then follow the usual outcome, and not the mean.
    """

    name, setting, off = "running-advantage-std", "advantage_memory", None
    needs = AdvantageNormalization.name
    summary = "takes their std over the last {advantage_memory:,} steps, so rare outcomes count"
    initial_state: ClassVar[Mapping[str, float]] = {"advantage_std": 0.0}  # in the rewards' units

    @staticmethod
    def add(std: float, rollout: Rollout, settings: Any, context: Context) -> float:
        """Add a rollout's std, and return the running one. Both are in the rewards' units."""
        if not math.isfinite(std):  # that update is skipped, and must leave no trace
            return std
        state = context.weights.rule_state
        size, old = rollout.rewards.size * context.ranks.size, state["advantage_std"]
        weight = weight_of(size, settings.advantage_memory, context) if old else 1
        state["advantage_std"] = math.sqrt(old**2 + weight * (std**2 - old**2))
        return state["advantage_std"]
