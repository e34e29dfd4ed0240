"""Small envs that are seen as images. They are quick, and share nothing with Atari."""

import cv2
import gymnasium
import numpy as np
from gymnasium import spaces

_MOVES = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])


class _Field(gymnasium.Env):
    """A green player and a blue target at `places` in the unit square. Any others are red."""

    side, length, things, speed = 64, 100, 2, 0.06

    def __init__(self):
        self.observation_space = spaces.Box(0, 255, (self.side, self.side, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.places, self.time = self.np_random.random((self.things, 2)), 0
        return self.observe(), {}

    def observe(self):
        image = np.full(self.observation_space.shape, 40, np.uint8)
        colours = (40, 230, 40), (40, 40, 230), *[(230, 40, 40)] * (self.things - 2)
        for place, colour in zip(self.places, colours, strict=True):
            cv2.circle(image, (place * (self.side - 1)).round().astype(int), 2, colour, -1)
        return image

    def move(self, direction):
        """Move the player, and return its distance from each other thing."""
        self.places[0] = (self.places[0] + self.speed * direction).clip(0, 1)
        self.time += 1
        return np.linalg.norm(self.places[1:] - self.places[0], axis=1)


class Forage(_Field):
    """Reaching the target pays 1 and moves it. Touching the red trap ends the episode."""

    things, reach = 3, 0.1
    action_space = spaces.Discrete(len(_MOVES))

    def step(self, action):
        is_fed, is_trapped = (self.move(_MOVES[action]) < self.reach).tolist()
        if is_fed:
            self.places[1] = self.np_random.random(2)
        return self.observe(), float(is_fed), is_trapped, self.time == self.length, {}


class Approach(_Field):
    """The action is a velocity, and each step costs the distance from the target."""

    side, length = 32, 30
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def step(self, action):
        (distance,) = self.move(action.clip(-1, 1)).tolist()
        return self.observe(), -distance, False, self.time == self.length, {}
