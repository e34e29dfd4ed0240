"""Rules that keep an actor-critic exploring. Noise, counts and novelty have files of their own."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from a3c.context import Context
from a3c.losses import masked_mean
from a3c.policy.distributions import Distribution, Gaussian
from a3c.rules.base import Rule, Setup, Update
from a3c.rules.measurements import ENOUGH_EPISODES


class SparseRewardPhase(Rule):
    """The first part of a run, until enough episodes have shown how rewards are earned.

    It changes nothing by itself. Other rules explore more strongly while it lasts.
    """

    name, setting = "sparse-reward-phase", "correlated_noise"
    summary = f"explores more until {ENOUGH_EPISODES} episodes terminate or have varying rewards"
    # It is 0 in a cloned model, whose policy an intrinsic reward would undo.
    initial_state: ClassVar[Mapping[str, float]] = {"allows_intrinsic_rewards": 1.0}
    max_steps = 2_000_000
    until = 0.75  # of a step or time limit; a later discovery would be of no use

    @classmethod
    def is_active(cls, context: Context) -> bool:
        state, optimizer = context.weights.rule_state, context.optimizer
        if state["informative_episodes"] >= ENOUGH_EPISODES or cls.name not in context.rules:
            return False
        return optimizer.steps <= cls.max_steps and optimizer.progress <= cls.until

    @classmethod
    def allows_intrinsic_rewards(cls, context: Context) -> bool:
        is_allowed = bool(context.weights.rule_state["allows_intrinsic_rewards"])
        return is_allowed and cls.is_active(context)

    def after_update(self, update: Update) -> None:
        self.metrics["sparse_reward_phase"] = float(self.is_active(self.context))


class StdBounds(Rule):
    """Bounds the std of continuous actions, from below or from above.

    If episodes terminate, and in the sparse-reward phase, the std has a slowly falling floor.
    Otherwise a cost on actions would end exploration before it had found anything. If episodes
    never terminate, the std has a cap, because large noise keeps the agent in failed states.
    """

    name, setting = "std-bounds", "correlated_noise"
    summary = (
        "keeps the std above {initial_std:g} / sqrt(1 + steps / {rule.floor_steps:,}), "
        "or below {initial_std:g} / 2 if no episode terminates"
    )
    floor_steps = 50_000

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and run.task.actions.continuous_width > 0

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._log_std = context.weights.shared_network.get_parameter("log_std").data
        self._first_log_std = self._log_std.clone()

    def after_update(self, update: Update) -> None:
        initial = math.log(self.settings.initial_std)
        if self.state["termination_rate"] or SparseRewardPhase.is_active(self.context):
            floor = initial - 0.5 * math.log1p(update.steps / self.floor_steps)
            # The floor does not raise the smaller std of a loaded model.
            self._log_std.clamp_(min=self._first_log_std.clamp(max=floor))
            self.metrics["std_floor"] = math.exp(floor)
        else:
            self._log_std.clamp_(max=initial - math.log(2))
            self.metrics["std_cap"] = self.settings.initial_std / 2


class ActionBoundsLoss(Rule):
    """Pulls the mean of a continuous action back within its bounds, in the sparse-reward phase.

    Novelty pushes it far beyond them. There every sample is clipped to the same action, so the
    rewards give no gradient that could bring it back.
    """

    name, needs = "action-bounds-loss", SparseRewardPhase.name
    summary = "sparse phase: penalises a mean action beyond its bounds"
    compilable = True

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return run.task.actions.continuous and run.task.actions.bounded

    def loss_coef(self) -> float:
        return float(SparseRewardPhase.is_active(self.context))

    def loss(self, distribution: Distribution, valid: Tensor | None) -> Tensor:
        assert isinstance(distribution, Gaussian)
        return masked_mean((distribution.mean.abs() - 1).clamp(min=0).square().sum(1), valid)


class StaggeredEpisodes(Rule):
    """Carried out by `experience.stagger.Stagger`."""

    name, setting, off = "staggered-episodes", "stagger_episodes", False
    summary = "resets each env early, once, if all the episodes end at the same step"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and not run.task.vector_size


class LogBarrier(Rule):
    """Adds `Categorical.barrier` to the loss. Its weight falls with the learning rate.

    The policy may meet the floor by always taking a poor action in a few states. So the barrier
    ends while the learning rate is still high enough to undo that.
    """

    name, setting, off = "log-barrier", "barrier_coef", 0.0
    summary = "holds each of n actions above {rule.floor:g} / n, with a weight of {barrier_coef:g}"
    floor = 0.2
    until = 0.6  # of a step or time limit
    compilable = True

    @classmethod
    def applies(cls, run: Setup) -> bool:
        actions = run.task.actions  # an entity's number is no action that must stay in use
        return super().applies(run) and actions.discrete_width > 0 and not actions.picks_entity

    def loss_coef(self) -> float:
        optimizer = self.context.optimizer
        is_over = optimizer.progress > self.until
        return 0.0 if is_over else float(self.settings.barrier_coef * optimizer.decay)

    def loss(self, distribution: Distribution, valid: Tensor | None) -> Tensor:
        assert not isinstance(distribution, Gaussian)
        return distribution.barrier(self.floor, valid)
