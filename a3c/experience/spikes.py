"""Clipping a reward that is so large that it would wreck the value function."""

import numpy as np

SPIKE_RATIO, SPIKE_CLIP = 10_000, 100  # times the largest reward so far


class RewardSpikeClipper:
    def __init__(self) -> None:
        self.largest = 0.0  # the largest absolute reward that was no spike

    def clip(self, rewards: np.ndarray) -> bool:
        """Clip any spike in `rewards`, [T, B], in place, and return whether there was one."""
        sizes = np.sort(np.abs(rewards).max(1))
        # A reward that over a quarter of the rewarded steps reach is no spike, however large.
        rare = max(int(np.count_nonzero(sizes)) // 4, 1)
        self.largest = max(self.largest, *sizes[-rare - 1 : -rare].tolist(), 0)
        if not 0 < SPIKE_RATIO * self.largest < sizes[-1]:
            self.largest = max(self.largest, float(sizes[-1]))
            return False
        rewards.clip(-SPIKE_CLIP * self.largest, SPIKE_CLIP * self.largest, out=rewards)
        self.largest *= 2  # double the threshold, so that repeated large rewards are accepted
        return True
