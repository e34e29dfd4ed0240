"""Rules that make learning independent of an offset in the rewards, and of their units."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from a3c.experience.replay import Batch
from a3c.experience.rollout import Rollout
from a3c.rules.base import Rule


class RewardCentering(Rule):
    """Makes the critic learn each value less the mean value (after Naik et al. 2024).

    With d = gamma * (1 - terminated), the mean value is c = E[reward] / E[1 - d]. Subtracting
    c * (1 - d) from each reward lowers every value by c, so the best policy stays the same even
    where episodes terminate. Bootstrapping would take long to learn c, the longer the higher
    gamma is. A loaded policy adds `value_offset`, which is c, to its values.
    """

    name, setting, off = "reward-centering", "center_rewards", False
    summary = "subtracts the mean reward, in a way that keeps the best policy"
    initial_state: ClassVar[Mapping[str, float]] = {"value_offset": 0.0}

    def rewards(self, rollout: Rollout, gamma: float) -> Rollout:
        mean, lost = self.state["mean_reward"], 1 - gamma * (1 - self.state["termination_rate"])
        # With a gamma of 1 and no terminations, values are relative to the mean reward.
        shares = (1 - gamma * ~rollout.terminated) / lost if lost else 1.0
        self.metrics["value_offset"] = self.state["value_offset"] = mean / lost if lost else 0.0
        return rollout.with_rewards((rollout.rewards - mean * shares).astype(np.float32))


class RewardNormalization(Rule):
    """For the replay algorithms: centres the rewards as `RewardCentering` does, and scales them.

    The network learns (value - `value_offset`) / `value_scale`, where the scale is the std of the
    centred rewards. The statistics come from the samples, so they follow the replay buffer.
    """

    name, setting, off = "reward-normalization", "normalize_rewards", False
    summary = "centres the rewards, in a way that keeps the best policy, and divides by their std"
    initial_state: ClassVar[Mapping[str, float]] = dict.fromkeys(
        ("samples", "sample_reward", "sample_share", "sample_std", "value_offset", "value_scale"), 0
    )
    memory = 200_000  # samples
    rounding = 2e-5  # of the mean reward; a smaller std comes from float32's rounding alone

    def replayed(self, batch: Batch) -> Batch:
        state, gather = self.state, self.context.ranks.all_gather
        rewards, shares = batch.rewards.astype(float), 1 - batch.discounts.astype(float)
        state["samples"] = min(state["samples"] + len(rewards), self.memory)
        weight = min(len(rewards) / state["samples"], 1)

        reward, share = np.mean(gather((rewards.mean(), shares.mean())), 0)
        state["sample_reward"] += weight * (reward - state["sample_reward"])
        state["sample_share"] += weight * (share - state["sample_share"])
        mean, share = state["sample_reward"], state["sample_share"]
        centred = rewards - (mean * shares / share if share else mean)

        variance, old = np.mean(gather(centred @ centred / len(centred))), state["sample_std"] ** 2
        std = state["sample_std"] = math.sqrt(old + weight * (variance - old))
        scale = std if std > self.rounding * abs(mean) else abs(mean) or 1.0
        self.metrics["value_offset"] = state["value_offset"] = mean / share if share else 0.0
        self.metrics["value_scale"] = state["value_scale"] = scale
        return batch._replace(rewards=(centred / scale).astype(np.float32))
