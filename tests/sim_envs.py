"""Envs as simulators really come: slow, scarce, batched, or odd in their numbers."""

import os
import sqlite3
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Counter(gymnasium.Env):
    """Shows its step's number, and pays 1 for each step."""

    observation_space = spaces.Box(0, 1000, (1,))

    def __init__(self, length=5, wait=0.0, build_wait=0.0):
        time.sleep(build_wait)
        self.action_space = spaces.Discrete(2)
        self.length, self.wait = length, wait
        self.threads = [threading.get_ident()]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        if self.wait:
            time.sleep(self.wait)
        self.threads.append(threading.get_ident())
        self.t += 1
        return np.float32([self.t]), 1.0, False, self.t == self.length, {"t": self.t}


class Database(Counter):
    """Its connection serves only the thread that made it."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.connection = sqlite3.connect(":memory:")

    def step(self, action):
        self.connection.execute("select 1")
        return super().step(action)

    def close(self):
        self.connection.close()


class Licensed(Counter):
    """Only one instance may hold each seat."""

    def __init__(self, folder, seats=1000, env_index=0):
        super().__init__()
        self.seat = Path(folder, f"seat-{env_index % seats}")
        os.close(os.open(self.seat, os.O_CREAT | os.O_EXCL))
        Path(folder, f"used-{env_index}").touch()

    def close(self):
        self.seat.unlink()


class Dice(Counter):
    def __init__(self):
        super().__init__()
        self.die = spaces.Box(0, 1, ())

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.die.sample() + self.action_space.sample()), *rest


class Clock(gymnasium.Env):
    """A tiny change in a huge number names the action that pays."""

    action_space = spaces.Discrete(2)

    def __init__(self, start, tick, dtype):
        self.observation_space = spaces.Box(0, 2 * start, (1,), dtype)
        self.times = np.array([[start], [start + tick]], dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.times[self.cue], {}

    def step(self, action):
        return self.times[0], float(action == self.cue), True, False, {}


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, add=0.0, times=1.0):
        super().__init__(env)
        self.add, self.times = add, times

    def reward(self, reward):
        return reward * self.times + self.add


def with_bonus(env, add):
    return Bonus(env, add)


class Counters(VectorEnv):
    """Env i counts to 2 + i and is cut. Only action (t + i) % 3 is legal."""

    def __init__(self, mode, size=3):
        self.num_envs, self.mode = size, AutoresetMode[mode]
        self.metadata = {"autoreset_mode": self.mode}
        self.single_observation_space = Counter.observation_space
        self.single_action_space = spaces.Discrete(3)
        self.observation_space = batch_space(self.single_observation_space, size)
        self.action_space = batch_space(self.single_action_space, size)
        self.t, self.ids = np.zeros((size, 1), np.float32), np.arange(size)

    def action_masks(self):
        return (self.t + self.ids[:, None]) % 3 == np.arange(3)

    def reset(self, *, seed=None, options=None):
        takes_mask = options and self.mode is AutoresetMode.DISABLED
        self.t[options["reset_mask"] if takes_mask else self.ids] = 0
        return self.t, {}

    def step(self, actions):
        resets = self.t[:, 0] == 2 + self.ids
        assert self.mode is AutoresetMode.NEXT_STEP or not resets.any()
        assert (self.action_masks()[self.ids, actions] | resets).all()
        self.t += 1
        self.t[resets] = 0
        cut, info = self.t[:, 0] == 2 + self.ids, {"t": self.t[:, 0].copy()}
        if self.mode is AutoresetMode.SAME_STEP:
            info = {"final_obs": self.t.copy(), "_final_obs": cut, "final_info": info}
            self.t[cut] = 0
        return self.t, 1.0 - resets, np.zeros_like(cut), cut, info


def stock_counters(mode, kind="SyncVectorEnv"):
    makers = [lambda length=2 + i: Counter(length) for i in range(3)]
    return getattr(gymnasium.vector, kind)(makers, autoreset_mode=AutoresetMode[mode])


class Walk(gymnasium.Env):
    """Reach one of six cells. It writes one array of its info again at each step and reset."""

    action_space = spaces.Discrete(3)

    def __init__(self, dtype="float32", bonus_after=None):
        cell = spaces.Box(0, 5, (1,), dtype)
        self.observation_space = spaces.Dict(
            observation=cell, achieved_goal=cell, desired_goal=cell
        )
        self.dtype, self.bonus_after = np.dtype(dtype), bonus_after
        self.place, self.total = np.zeros(1, dtype), 0

    def see(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, (self.place[:], self.goal) = 0, self.np_random.integers(6, size=(2, 1))
        self.goal = self.goal.astype(self.dtype)
        return self.see(), {}

    def step(self, action):
        self.t, self.total = self.t + 1, self.total + 1
        self.place[:] = np.clip(int(self.place[0]) + action - 1, 0, 5)
        info = {"nested": {"place": self.place}}
        reward = self.compute_reward(self.place, self.goal, info)
        bonus = self.bonus_after is not None and self.total > self.bonus_after
        return self.see(), reward + bonus, False, self.t == 6, info

    def compute_reward(self, achieved, desired, info):
        assert achieved.dtype == desired.dtype == self.dtype
        return -float(info["nested"]["place"][0] != desired[0])

    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError  # as gymnasium_robotics' GoalEnv leaves it


class Slide(Walk):
    """With continuous actions, and a prize of 2 at the goal."""

    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        return super().step(round(float(action[0])) + 1)

    def compute_reward(self, achieved, desired, info):
        return 2 + 2 * super().compute_reward(achieved, desired, info)
