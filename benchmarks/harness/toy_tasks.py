"""Small envs whose best policy is known. Each is hard for a learner in one way."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Timed(gymnasium.Env):
    """An episode of a fixed length. Subclasses define `begin`, `observe` and `play`."""

    length = 25

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return np.float32(self.observe()), {}

    def begin(self):
        pass

    def step(self, action):
        reward = float(self.play(action))
        self.time += 1
        return np.float32(self.observe()), reward, False, self.time == self.length, {}


def two_ways(continuous):
    return spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)


def is_yes(action):
    return np.asarray(action).item() > 0


class Thermostat(Timed):
    """Heat or cool a room to a set point. Neither `scale` nor `offset` changes the best policy."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, scale=1.0, offset=0.0, continuous=False):
        self.scale, self.offset, self.continuous = scale, offset, continuous
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)

    def begin(self):
        self.temperature, self.wanted = self.np_random.uniform(15, 25, 2)

    def observe(self):
        return self.temperature, self.wanted

    def play(self, action):
        self.temperature += float(action[0]) if self.continuous else action - 1
        return self.offset - self.scale * abs(self.temperature - self.wanted)


class Gamble(Timed):
    """Take a sure 1, or gamble: that pays `usual`, and with a small `chance` pays `rare`."""

    observation_space = spaces.Box(0, 1, (2,))

    def __init__(self, usual=0.0, rare=200.0, chance=0.015, continuous=False):
        self.usual, self.rare, self.chance = usual, rare, chance
        self.action_space = two_ways(continuous)

    def observe(self):
        return self.np_random.random(2)  # it tells nothing

    def play(self, action):
        gambled = self.rare if self.np_random.random() < self.chance else self.usual
        return gambled if is_yes(action) else 1


class Orchard(Timed):
    """Each day, work for a wage of 1 or plant a tree, which pays that back after about 100 days."""

    observation_space = spaces.Box(0, np.inf, (1,))
    length = 800

    def __init__(self, continuous=False):
        self.action_space = two_ways(continuous)

    def begin(self):
        self.trees = 0.0

    def observe(self):
        return [self.trees]

    def play(self, action):
        self.trees += is_yes(action) - self.trees / 400
        return (not is_yes(action)) + 0.012 * self.trees


class Fishery(Timed):
    """Catch up to 6% of the fish each day. Catching 1% pays most, but only in the long run."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(0, 0.06, (1,))
    length = 600

    def begin(self):
        self.fish = self.np_random.uniform(0.3, 0.7)

    def observe(self):
        return [self.fish]

    def play(self, action):
        catch = float(action[0]) * self.fish
        self.fish += 0.02 * self.fish * (1 - self.fish) - catch
        return 1000 * catch


class Echo(Timed):
    """Repeat the symbol that was shown `delay` steps ago."""

    observation_space = spaces.Box(0, 1, (3,))
    action_space = spaces.Discrete(3)

    def __init__(self, delay=2):
        self.delay = delay

    def begin(self):
        self.symbols = self.np_random.integers(3, size=self.length + 1)

    def observe(self):
        return np.arange(3) == self.symbols[self.time]

    def play(self, action):
        return self.time >= self.delay and action == self.symbols[self.time - self.delay]


class Coasting(Timed):
    """A cart whose only reward is a cost on its motor, so that the best policy does nothing."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))
    length = 50

    def begin(self):
        self.position = self.np_random.uniform(-1, 1)

    def observe(self):
        return [self.position]

    def play(self, action):
        self.position += 0.1 * float(action[0])
        return -(float(action[0]) ** 2)


class Sorting(Timed):
    """Put each parcel in the bin of its kind. The bins' numbers have no order."""

    observation_space = spaces.Box(-np.inf, np.inf, (8,))
    action_space = spaces.Discrete(16)
    looks = np.random.default_rng(0).normal(size=(16, 8))

    def begin(self):
        self.kind = self.np_random.integers(16)

    def observe(self):
        return self.looks[self.kind] + 0.2 * self.np_random.normal(size=8)

    def play(self, action):
        is_right = action == self.kind
        self.begin()
        return is_right


class KeyAndDoor(gymnasium.Env):
    """Fetch a key from one corner of a room, and take it to the door. Only that pays."""

    observation_space = spaces.MultiDiscrete([9, 9, 2])
    action_space = spaces.Discrete(4)
    key, door, length = (8, 0), (0, 8), 120

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.y = self.np_random.integers(3, size=2).tolist()
        self.has_key, self.time = False, 0
        return np.array([self.x, self.y, self.has_key]), {}

    def step(self, action):
        right, up = ((1, 0), (0, 1), (-1, 0), (0, -1))[action]
        self.x, self.y = min(max(self.x + right, 0), 8), min(max(self.y + up, 0), 8)
        self.has_key, self.time = self.has_key or (self.x, self.y) == self.key, self.time + 1
        is_out = self.has_key and (self.x, self.y) == self.door
        observation = np.array([self.x, self.y, self.has_key])
        return observation, float(is_out), is_out, self.time == self.length, {}


class Puck(gymnasium.Env):
    """Push a puck to a goal. Until the hand has learned to touch it, the puck seldom moves."""

    observation_space = spaces.Dict(
        observation=spaces.Box(-3, 3, (4,)),
        achieved_goal=spaces.Box(-3, 3, (2,)),
        desired_goal=spaces.Box(-3, 3, (2,)),
    )
    action_space = spaces.Box(-1, 1, (2,))
    stride, reach, tolerance, length = 0.1, 0.2, 0.15, 40

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.puck, self.goal = self.np_random.uniform(-0.5, 0.5, (3, 2))
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.hand = (self.hand + self.stride * action).clip(-1, 1)
        gap = self.puck - self.hand
        self.puck = self.hand + gap * max(self.reach / np.linalg.norm(gap), 1)
        self.time += 1
        reward = float(self.compute_reward(self.puck, self.goal, {}))
        return self.observe(), reward, False, self.time == self.length, {"is_success": not reward}

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (np.linalg.norm(achieved - desired, axis=-1) > self.tolerance)

    def observe(self):
        parts = np.concatenate([self.hand, self.puck - self.hand]), self.puck, self.goal
        keys = "observation", "achieved_goal", "desired_goal"
        return dict(zip(keys, map(np.float32, parts), strict=True))
