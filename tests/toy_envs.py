"""What child processes must import: scripted envs, an encoder, and a fixed loss."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from a3c.optim.optimizer import Optimizer
from a3c.shared.communicator import Communicator
from a3c.shared.replica import Replica


class Scripted(gymnasium.Env):
    """Observes its step count, pays `reward` a step, and ends after `length` steps."""

    def __init__(self, length=3, reward=1.0, ending="terminated", life_lost_at=None):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Discrete(2)
        self.length, self.reward, self.ending = length, reward, ending
        self.life_lost_at = life_lost_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {"lives": 3}

    def step(self, action):
        self.t += 1
        over = self.t == self.length
        lives = 3 - (self.life_lost_at is not None and self.t >= self.life_lost_at)
        terminated = over and self.ending in ("terminated", "both")
        truncated = over and self.ending in ("truncated", "both")
        return np.array([self.t], np.float32), self.reward, terminated, truncated, {"lives": lives}


class ShortOrLong(Scripted):
    """Half of its episodes last 1 step and half 100."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = int(self.np_random.choice([1, 100]))
        return result


class ByRank(Scripted):
    """Episodes of 3 steps on MPI rank 0 and 17 elsewhere. Rank 1 may raise or hang."""

    def __init__(self, fault=None):
        self.rank = int(os.environ.get("PMI_RANK", 0))
        super().__init__(length=17 if self.rank else 3)
        self.fault, self.total = fault, 0

    def step(self, action):
        self.total += 1
        if self.rank == 1 and self.total > 200 and self.fault == "raise":
            raise RuntimeError("the gearbox broke")
        if self.rank == 1 and self.total > 200 and self.fault == "hang":
            time.sleep(3600)
        return super().step(action)


class Faulty(Scripted):
    """Misbehaves from its 50th step in the named process; only once if given a `marker` file."""

    def __init__(self, fault, where="worker 0", marker=None):
        super().__init__(length=20)
        self.fault, self.where, self.marker, self.total = fault, where, marker, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.total += 1
        if self.total >= 50 and self._here() and self._first_time():
            if self.fault == "raise":
                raise RuntimeError("the gearbox broke")
            if self.fault == "hang":
                time.sleep(3600)
            if self.fault == "die":
                os.kill(os.getpid(), 9)
            reward = np.nan if self.fault == "nan reward" else reward
            observation = observation * np.inf if self.fault == "inf observation" else observation
            observation = np.zeros(5) if self.fault == "wrong shape" else observation
        return observation, reward, *rest

    def _here(self):
        return multiprocessing.current_process().name == self.where

    def _first_time(self):
        try:
            if self.marker:
                Path(self.marker).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


class FaultyPictures(Faulty):
    """The same with images, and games long enough to meet the fault."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.length, self.observation_space = 60, spaces.Box(0, 255, (16, 16, 1), np.uint8)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), super().reset(seed=seed)[1]

    def step(self, action):
        return self.observation_space.sample(), *super().step(action)[1:]


class Pictures(FaultyPictures):
    def __init__(self):
        super().__init__(fault=None)


class AnySpaces(gymnasium.Env):
    """Random observations. Fails on any action that its space does not contain."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), 1.0, False, self.t == 5, {}


class Sign(gymnasium.Env):
    """Name the sign of one input for a reward. Both come at any scale."""

    def __init__(self, scale=1.0, offset=0.0, prize=1.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Discrete(2)
        self.scale, self.offset, self.prize = scale, offset, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(2))
        return np.array([self.offset + self.scale * (2 * self.sign - 1)], np.float32), {}

    def step(self, action):
        reward = self.prize * (action == self.sign)
        return np.array([self.offset], np.float32), reward, True, False, {}


class Aim(gymnasium.Env):
    """One step: the nearer the action is to 10 plus the observation, the better."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(8, 12, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spot = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.spot, {}

    def step(self, action):
        return self.spot, -abs(float(action[0] - 10 - self.spot[0])), True, False, {}


class Delayed(gymnasium.Env):
    """Three steps. Only the first action counts, and it is paid after the last: 0.5 is best."""

    observation_space = spaces.Box(-2, 3, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.miss = 0, 0.0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.miss = self.miss if self.t else abs(float(action[0]) - 0.5)
        self.t += 1
        over = self.t == 3
        return np.float32([self.t, self.miss]), -self.miss * over, over, False, {}


class Steered(Scripted):
    """Scripted, with a continuous action."""

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.action_space = spaces.Box(-1, 1, (1,))


class Line(gymnasium.Env):
    """A goal env that achieves goals 0, 1, 2... Each episode starts 100 further on."""

    def __init__(self, length=2, ends_on_success=False, cost=0.0):
        box = spaces.Box(-np.inf, np.inf, (1,))
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict(dict.fromkeys(keys, box))
        self.action_space = spaces.Discrete(2)
        self.length, self.ends_on_success, self.cost, self.start = (
            length,
            ends_on_success,
            cost,
            -100,
        )

    def reset(self, *, seed=None, options=None):
        self.start += 100
        self.t = 0
        return self._observe(), {}

    def step(self, action):
        self.t += 1
        info = {"cost": self.cost * self.t, "is_success": False}
        return self._observe(), -1.0 - info["cost"], False, self.t == self.length, info

    def _observe(self):
        place = np.array([self.start + self.t], np.float32)
        return {"observation": place, "achieved_goal": place, "desired_goal": place * 0 - 1}

    def compute_reward(self, achieved, desired, info):
        """Written for one goal at a time."""
        return float(achieved[0] == desired[0]) - 1 - info["cost"]

    def compute_terminated(self, achieved, desired, info):
        return self.ends_on_success and achieved[0] == desired[0]


class Careless(Scripted):
    """Draws from the global generators, is slow to build, and returns arrays for scalars."""

    def __init__(self, build_seconds=0.0):
        super().__init__()
        time.sleep(build_seconds)

    def step(self, action):
        observation, _, terminated, truncated, info = super().step(action)
        reward = np.random.rand(1) + random.random()
        return observation, reward, np.array([terminated]), np.array([truncated]), info


class Threads(Scripted):
    """Pays 1 only in a process whose libraries each use one thread."""

    def step(self, action):
        self.reward = float(torch.get_num_threads() == cv2.getNumThreads() == 1)
        return super().step(action)


class UsesCuda(Scripted):
    """Pays 1 only in a process that has started CUDA."""

    def step(self, action):
        self.reward = float(torch.cuda.is_initialized())
        return super().step(action)


class TinyEncoder(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Flatten(), nn.Linear(int(np.prod(shape)), 7), nn.Tanh())


def fixed_loss(network, turn):
    """Its gradient depends on the turn alone, and shrinks so that AMSGrad differs from Adam."""
    random = torch.Generator().manual_seed(turn)
    terms = [(p * torch.randn(p.shape, generator=random)).sum() for p in network.parameters()]
    return sum(terms) / 10**turn


def take_turns(connection, job, shared):
    """A child process that takes one optimizer step whenever it is told to."""
    plan, writer = job
    network, alone = plan.new_network(), Communicator()
    optimizer = Optimizer(Replica(network, shared.model, alone), shared.optimizer, writer, alone)
    while True:
        optimizer.step(fixed_loss(network, connection.recv()))
        connection.send(shared.model.version)


ENVS = Scripted, ShortOrLong, ByRank, Faulty, FaultyPictures, Sign, Aim, Line, Careless, Threads
for env in (*ENVS, Delayed, Steered, UsesCuda):
    if f"{env.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"{env.__name__}-v0", f"toy_envs:{env.__name__}")
