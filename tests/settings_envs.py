"""Envs for the tests of settings and of stored files."""

import enum

import gymnasium
import numpy as np
from gymnasium import spaces


class Camera(gymnasium.Env):
    """Observes a channels-first image, a vector and a category. The stored run trained on it."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        gear=spaces.Discrete(2),
        image=spaces.Box(0, 255, (1, 16, 20), np.uint8),
        speed=spaces.Box(-9, 9, (3,)),
    )

    def observe(self):
        image = np.zeros((1, 16, 20), np.uint8)
        image[0, self.np_random.integers(16)] = 255
        speed = np.float32([self.time, -self.time, self.np_random.random()])
        return {"gear": self.time % 2, "image": image, "speed": speed}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), float(action), self.time == 5, False, {}


class Paid(gymnasium.Env):
    """Lasts `length` steps and pays `wage` for each. It records its other keywords."""

    observation_space, action_space = spaces.Box(0, 99, (1,)), spaces.Discrete(2)
    received = None

    def __init__(self, length=5, wage=1.0, **others):
        self.length, self.wage = length, float(np.sum(wage))
        Paid.received = others

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), self.wage, self.time == self.length, False, {}


class Tips(gymnasium.Wrapper):
    def __init__(self, env, by_action):
        super().__init__(env)
        self.by_action = by_action

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + self.by_action[int(action)], *rest


class Colour(enum.Enum):
    RED = (1, 0, 0)
