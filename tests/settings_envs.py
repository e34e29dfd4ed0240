"""Envs for the tests of settings and of stored files."""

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
