"""Keeps one absurd reward from wrecking the values."""

import numpy as np

_SPIKE, _KEPT = 1e4, 100  # times the largest reward so far


class RewardScreen:
    def __init__(self) -> None:
        self.largest = 0.0

    def cut_spikes(self, rewards: np.ndarray) -> bool:
        """In place, [steps, envs]. True if there was one. It still outweighs every other reward."""
        sizes = np.sort(np.abs(rewards).max(1))
        # A glitch may last a few steps, or hit each env at another one, but it is rare.
        rare = max(int(np.count_nonzero(sizes)) // 4, 1)
        self.largest = max(self.largest, *sizes[-rare - 1 : -rare].tolist(), 0)
        if not 0 < _SPIKE * self.largest < sizes[-1]:
            self.largest = max(self.largest, float(sizes[-1]))
            return False
        rewards.clip(-_KEPT * self.largest, _KEPT * self.largest, out=rewards)
        self.largest *= 2  # nor is what keeps coming back
        return True
