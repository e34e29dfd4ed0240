"""Rules that make learning independent of an offset in the rewards, and of their units."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from a3c.experience.replay import Batch
from a3c.experience.rollout import Rollout
from a3c.rules.base import Rule, Setup
from a3c.rules.measurements import idle_offset

_OF_SAMPLES = (
    *("samples", "sample_reward", "sample_share", "sample_steps"),
    *("sample_std", "sample_min", "sample_max"),
)
_Centred = tuple[np.ndarray, float, float]  # the centred rewards, the values' offset, the scale


class RewardCentering(Rule):
    """Makes the critic learn each value less the mean value (after Naik et al. 2024).

    With d = gamma * (1 - terminated), the mean value is c = E[reward] / E[1 - d]. Subtracting
    c * (1 - d) from each reward lowers every value by c, so the best policy stays the same even
    where episodes terminate. Bootstrapping would take long to learn c, the longer the higher
    gamma is. A loaded policy adds `value_offset`, which is c, to its values.
    An `idle_offset` is first taken from every reward alike.
    """

    name, setting, off = "reward-centering", "center_rewards", False
    summary = "subtracts the mean reward, in a way that keeps the best policy"
    initial_state: ClassVar[Mapping[str, float]] = {"value_offset": 0.0}

    def rewards(self, rollout: Rollout, gamma: float) -> Rollout:
        mean, lost = self.state["mean_reward"], 1 - gamma * (1 - self.state["termination_rate"])
        # With a gamma of 1 and no terminations, values are relative to the mean reward.
        shares = (1 - gamma * ~rollout.terminated) / lost if lost else 1.0
        self.metrics["value_offset"] = self.state["value_offset"] = mean / lost if lost else 0.0
        idle = idle_offset(self.context)
        centred = rollout.rewards.astype(float) - idle - (mean - idle) * shares
        return rollout.with_rewards(centred.astype(np.float32))


class RewardNormalization(Rule):
    """For the replay algorithms: centres the rewards as `RewardCentering` does, and scales them.

    The network learns (value - `value_offset`) / `value_scale`, where the scale is the std of the
    centred rewards. The statistics come from the samples, so they follow the replay buffer.
    On a goal env the share of successes keeps changing, so the rewards' range is used instead.
    """

    name, setting, off = "reward-normalization", "normalize_rewards", False
    summary = "centres the rewards, in a way that keeps the best policy, and divides by their std"
    initial_state: ClassVar[Mapping[str, float]] = dict.fromkeys(
        (*_OF_SAMPLES, "value_offset", "value_scale"), 0
    )
    memory = 200_000  # samples
    rounding = 2e-5  # of the mean reward; a smaller std comes from float32's rounding alone

    @classmethod
    def describe(cls, run: Setup) -> str:
        return "fits the rewards' range into [-1, 1]" if run.task.has_goals else cls.summary

    def replayed(self, batch: Batch) -> Batch:
        state = self.state
        rewards, shares = batch.rewards.astype(float), 1 - batch.discounts.astype(float)
        if self.context.task.has_goals:
            centred, offset, scale = self._by_range(rewards, shares)
        else:
            centred, offset, scale = self._by_moments(rewards, shares, batch.steps)
        state["samples"] = min(state["samples"] + len(rewards), self.memory)
        self.metrics["value_offset"] = state["value_offset"] = offset
        self.metrics["value_scale"] = state["value_scale"] = scale
        return batch._replace(rewards=(centred / scale).astype(np.float32))

    def _by_moments(self, rewards: np.ndarray, shares: np.ndarray, steps: np.ndarray) -> _Centred:
        """`shares` are 1 - discount: the part of the values' offset that each step carries."""
        state, gather = self.state, self.context.ranks.all_gather
        weight = min(len(rewards) / min(state["samples"] + len(rewards), self.memory), 1)
        means = np.mean(gather((rewards.mean(), shares.mean(), steps.mean())), 0)
        for name, x in zip(("sample_reward", "sample_share", "sample_steps"), means, strict=True):
            state[name] += weight * (x - state[name])
        mean, share, idle = state["sample_reward"], state["sample_share"], idle_offset(self.context)
        rest = mean - idle * state["sample_steps"]
        centred = rewards - idle * steps - (rest * shares / share if share else rest)

        variance, old = np.mean(gather(centred @ centred / len(centred))), state["sample_std"] ** 2
        std = state["sample_std"] = math.sqrt(old + weight * (variance - old))
        scale = std if std > self.rounding * abs(mean) else abs(mean) or 1.0
        return centred, mean / share if share else 0.0, scale

    def _by_range(self, rewards: np.ndarray, shares: np.ndarray) -> _Centred:
        """Move the range until it touches 0. The usual rewards of -1 and 0 stay as they are."""
        state, gamma = self.state, self.settings.gamma
        ranges = self.context.ranks.all_gather((rewards.min(), rewards.max()))
        ranges += [(state["sample_min"], state["sample_max"])] * bool(state["samples"])
        low, high = state["sample_min"], state["sample_max"] = np.min(ranges), np.max(ranges)
        nearest = min(max(low, 0), high) if low < high and gamma < 1 else 0.0
        offset = nearest / (1 - gamma) if nearest else 0.0
        return rewards - offset * shares, offset, max(high - nearest, nearest - low) or 1.0
