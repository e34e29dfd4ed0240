"""The discount factor, which rises over the run, and the lambda that goes with a high one."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import ClassVar, NamedTuple

from a3c.envs.task import Task
from a3c.rules.base import Rule, Setup, Update
from a3c.rules.measurements import ends_early


class Horizons(NamedTuple):
    shortest: int
    longest: int
    growth_steps: int  # training steps for each further step of horizon
    cautious_from: float = math.inf  # the horizon beyond which the critic sets the pace


class AdaptiveDiscount(Rule):
    """Lengthens the horizon, 1 / (1 - gamma), over the run, up to about the episodes' length.

    A short horizon learns soonest, but it hides a reward that comes long after its cause. A horizon
    beyond the time limit would only make the values harder to learn. A termination bounds the
    return by itself, so there the horizon may be longer, and a final reward keeps more weight.

    Distant rewards that the critic cannot predict are noise in the advantages. So a long horizon
    grows quickly only while the critic explains nearly all of the returns' variance.

    Where an episode can end early, a long horizon makes safety worth more than any progress that a
    beginner can make: a robot stands still, for fear of falling. There it always grows slowly.
    """

    name, setting, off = "adaptive-discount", "adaptive_gamma", False
    initial_state: ClassVar[Mapping[str, float]] = {"critic_fit": 0.0, "well_fitted_steps": 0.0}
    per_termination = 3  # the longest horizon, in episodes that terminate
    good_fit, fit_memory = 0.95, 5000  # an explained variance, and the steps that it averages
    # A long horizon's growth, as multiples of a short one's.
    slow_pace, well_fitted_pace, pace_with_early_ends = 0.25, 3, 0.075

    @staticmethod
    def horizons(task: Task, has_replay: bool) -> Horizons:
        if has_replay:  # its targets bootstrap after a step or three, so errors add up sooner
            return Horizons(100, 300, 600)
        return Horizons(40, 200, 4000) if task.atari else Horizons(40, 1000, 300, 100)

    @classmethod
    def describe(cls, run: Setup) -> str:
        shortest, longest, steps, _ = cls.horizons(run.task, not run.algorithm.is_actor_critic)
        return (
            f"raises 1 / (1 - gamma) from {shortest}, at first by 1 every {steps:,} steps, "
            f"to {longest:,} or as the episodes' length allows"
        )

    def gamma(self, gamma: float) -> float:
        context, state = self.context, self.state
        shortest, longest, pace, cautious = self.horizons(context.task, context.estimator is None)
        horizon = shortest + context.optimizer.steps / pace
        if (beyond := horizon - cautious) > 0 and ends_early(context):
            horizon = cautious + self.pace_with_early_ends * beyond
        elif beyond > 0:
            earned = self.well_fitted_pace * state["well_fitted_steps"] / pace
            horizon = cautious + self.slow_pace * beyond + earned
        end_rate = state["timeout_rate"] + state["termination_rate"] / self.per_termination
        limit = 1 / max(end_rate, 1 / longest)
        self.metrics["gamma"] = 1 - 1 / max(min(horizon, limit), shortest)
        return self.metrics["gamma"]

    def after_update(self, update: Update) -> None:
        ranks, state = self.context.ranks, self.state
        fits = ranks.all_gather(update.metrics.get("explained_variance", math.nan))
        if fits := [max(x, 0) for x in fits if math.isfinite(x)]:
            steps = update.rollout.rewards.size * ranks.size
            weight = min(steps / self.fit_memory, 1)
            state["critic_fit"] += weight * (fmean(fits) - state["critic_fit"])
            state["well_fitted_steps"] += steps * (state["critic_fit"] > self.good_fit)


class LongTraces(Rule):
    """Sets lambda to 1 while the horizon is long and the critic predicts the returns.

    The rewards then add little noise, whereas the critic adds a bias: it is flat beyond the states
    that it has seen, so a step towards more of something, such as capital, looks worthless.
    """

    name, setting, off = "long-traces", "long_traces", False
    needs = AdaptiveDiscount.name
    min_gamma = 0.992
    summary = (
        "sets lambda to 1 while gamma is over {rule.min_gamma:g} and the critic's explained "
        f"variance is over {AdaptiveDiscount.good_fit:g}"
    )
    _gamma = 0.0

    def gamma(self, gamma: float) -> float:
        self._gamma = gamma
        return gamma

    def gae_lambda(self, gae_lambda: float) -> float:
        is_fitted = self.state["critic_fit"] > AdaptiveDiscount.good_fit
        is_due = is_fitted and self._gamma > self.min_gamma and not ends_early(self.context)
        self.metrics["gae_lambda"] = 1.0 if is_due else gae_lambda
        return self.metrics["gae_lambda"]
