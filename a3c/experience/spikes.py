"""Keeps one absurd reward from wrecking the values."""

import numpy as np

_SPIKE, _KEPT = 1e4, 100  # times the largest reward so far


class RewardScreen:
    def __init__(self) -> None:
        self._largest = 0.0

    def cut_spikes(self, rewards: np.ndarray) -> bool:
        """In place, [steps, envs]. True if there was one. It still outweighs every other reward."""
        sizes = np.sort(np.abs(rewards).max(1))
        # What two steps of a rollout pay is no glitch.
        self._largest = max(self._largest, *sizes[-2:-1].tolist(), 0)
        if not 0 < _SPIKE * self._largest < sizes[-1]:
            self._largest = max(self._largest, float(sizes[-1]))
            return False
        rewards.clip(-_KEPT * self._largest, _KEPT * self._largest, out=rewards)
        self._largest *= 2  # nor is what keeps coming back
        return True
