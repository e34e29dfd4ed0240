"""Envs with action masks, and with actions of several parts."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Doors(gymnasium.Env):
    """In each choice some doors are locked, and trying one raises. Higher doors pay more.

    The observation hides the locks, so only the mask keeps a policy off them.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, place="info", sizes=(4,), nested=False, length=6, render_mode=None):
        self.place, self.sizes, self.nested, self.length = place, sizes, nested, length
        self.action_space = spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])
        self.observation_space = spaces.Box(0, 1, (1,))
        if place == "observation":
            self.observation_space = spaces.Dict(
                observation=self.observation_space, action_mask=spaces.MultiBinary(sum(sizes))
            )
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return tuple(self.open) if self.nested else np.concatenate(self.open)

    def _look(self):
        self.open = [(self.np_random.random(n) < 0.4).astype(np.int8) for n in self.sizes]
        for doors in self.open:
            doors[self.np_random.integers(len(doors))] = 1
            doors *= self.t < self.length  # nothing is legal after the end
        clock = np.float32([self.t / self.length])
        if self.place == "observation":
            return {"observation": clock, "action_mask": self.mask()}, {}
        return clock, {"action_mask": self.mask()} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._look()

    def step(self, action):
        chosen = list(zip(self.open, np.ravel(action), strict=True))
        if not all(doors[i] for doors, i in chosen):
            raise ValueError("that door is locked")
        reward = np.mean([i == doors.nonzero()[0].max() for doors, i in chosen])
        self.t += 1
        observation, info = self._look()
        return observation, reward, False, self.t == self.length, info

    def render(self):
        return np.zeros((32, 32, 3), np.uint8)


class Jammed(Doors):
    """Gives `bad` in place of the mask of step `at`."""

    def __init__(self, bad, at, **kwargs):
        super().__init__(**kwargs)
        self.bad, self.at = bad, at

    def mask(self):
        return self.bad if self.t == self.at else super().mask()


class Throw(gymnasium.Env):
    """One step: pick the hand that the sign of the target shows, and throw that far."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, keyed=False):
        hand, reach = spaces.Discrete(3, start=-1), spaces.Box(0, 10, (1,))
        self.keys = ("reach", "hand") if keyed else (0, 1)
        nest = spaces.Dict(reach=reach, hand=hand) if keyed else spaces.Tuple([reach, hand])
        self.action_space = nest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {"action_mask": np.int8([1, 0, 1])}

    def step(self, action):
        assert self.action_space.contains(action), action
        reach, hand = (action[key] for key in self.keys)
        assert hand != 0
        reward = (hand == np.sign(self.target[0])) - abs(reach[0] - 5 - 4 * self.target[0]) / 4
        return self.target, reward, True, False, {}
