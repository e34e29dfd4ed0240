"""The discount factor, which rises over the run."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import ClassVar, NamedTuple

from a3c.envs.task import Task
from a3c.rules.base import Rule, Setup, Update
from a3c.rules.measurements import lengths_vary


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
    grows at the full pace only while the critic explains nearly all of the returns' variance.

    Where an episode can end early, a long horizon makes safety worth more than any progress that a
    beginner can make: a robot stands still, for fear of falling. There it always grows slowly.
    """

    name, setting, off = "adaptive-discount", "adaptive_gamma", False
    initial_state: ClassVar[Mapping[str, float]] = {"critic_fit": 0.0, "well_fitted_steps": 0.0}
    per_termination = 3  # the longest horizon, in episodes that terminate
    good_fit, fit_memory = 0.95, 5000  # an explained variance, and the steps that it averages
    slow_pace, pace_with_early_ends = 0.25, 0.075  # shares of the full pace

    @staticmethod
    def horizons(task: Task, has_replay: bool) -> Horizons:
        if has_replay:  # its targets bootstrap after a step or three, so errors add up sooner
            return Horizons(100, 300, 600)
        return Horizons(40, 200, 4000) if task.atari else Horizons(40, 1000, 300, 100)

    @classmethod
    def describe(cls, run: Setup) -> str:
        shortest, longest, steps, _ = cls.horizons(run.task, not run.algorithm.is_actor_critic)
        return (
            f"raises 1 / (1 - gamma) from {shortest} by up to 1 every {steps:,} steps, "
            f"to {longest:,} or as the episodes' length allows"
        )

    def gamma(self, gamma: float) -> float:
        context, state = self.context, self.state
        shortest, longest, pace, cautious = self.horizons(context.task, context.estimator is None)
        horizon = shortest + context.optimizer.steps / pace
        if horizon > cautious:
            earned = self.slow_pace * (horizon - cautious) + state["well_fitted_steps"] / pace
            if state["termination_rate"] and lengths_vary(context):
                earned = self.pace_with_early_ends * (horizon - cautious)
            horizon = min(horizon, cautious + earned)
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
