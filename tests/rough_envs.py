"""Envs that defeat fixed settings."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Spiky(gym.Env):
    """Pays for naming the sign of its input, ten times. Its third step has one absurd number."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, where, reward=-1e9):
        self.where, self.reward, self.age = where, reward, 0

    def draw(self):
        self.number = self.np_random.normal(size=1).astype(np.float32)
        self.number += np.sign(self.number)
        return self.number

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self.draw(), {}

    def step(self, action):
        self.age, self.left = self.age + 1, self.left - 1
        reward, seen = float(action == (self.number[0] > 0)), self.draw()
        if self.age == 3 and self.where == "a reward":
            reward = self.reward
        elif self.age == 3:
            seen = seen * 1e6
        return seen, reward, not self.left, False, {}
