"""Routing calls to teams of different speeds. The cost is the callers' waiting, in seconds.

python main.py --env examples.operations.queues:CallCentre --max-steps 100k
"""

import gymnasium
import numpy as np
from gymnasium import spaces

SPEEDS = np.array([0.08, 0.6, 0.15, 0.35])  # calls that each team ends between two arrivals
CAPACITY = 12  # of each team's queue


class CallCentre(gymnasium.Env):
    """Send each call to a team. The observation is each queue's length; a full queue is masked."""

    observation_space = spaces.Box(0, CAPACITY, SPEEDS.shape)
    action_space = spaces.Discrete(len(SPEEDS))

    def observe(self):
        has_room = self.queues < CAPACITY
        return np.float32(self.queues), {"action_mask": has_room | ~has_room.any()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls, self.queues = 0, np.zeros(len(SPEEDS), int)
        return self.observe()

    def step(self, action):
        self.queues[action] = min(self.queues[action] + 1, CAPACITY)
        self.queues -= (self.np_random.random(len(SPEEDS)) < SPEEDS) & (self.queues > 0)
        self.calls += 1
        observation, info = self.observe()
        return observation, -30.0 * self.queues.sum(), False, self.calls == 200, info


def shortest_queue(observation):
    """Join the shortest queue, where a slow team's counts as somewhat longer."""
    waits = (observation + 1) / SPEEDS**0.5
    return int(np.where(observation < CAPACITY, waits, np.inf).argmin())
