"""CartPole that goes wrong on demand, for faults.py."""

import multiprocessing
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

POISONS = (
    *("nan observation", "infinite reward", "huge reward", "exception"),
    *("spike in an observation", "spike in a reward", "slow close"),
)
_OBSERVATIONS = {"nan observation": np.nan, "spike in an observation": 1e6}
_REWARDS = {"infinite reward": np.inf, "huge reward": 1e38, "spike in a reward": -1e9}


def poison_file(folder: Path, pid: int) -> Path:
    return folder / f"poison-{pid}"


def open_envs(folder: Path) -> list[int]:
    """The process of each env that was built and not closed."""
    return [int(path.name.split("-")[1]) for path in folder.glob("open-*")]


class Fragile(CartPoleEnv):
    """Takes the poison that a file names for its process, once.

    It owns a program, as a simulator would, and a file that stays until it is closed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._poison, self._close_seconds = poison_file(Path.cwd(), os.getpid()), 0.0
        self._program = subprocess.Popen(["sleep", "900"])
        self._open = Path(f"open-{os.getpid()}-{self._program.pid}")
        self._open.touch()

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        if multiprocessing.parent_process() and self._poison.exists():
            poison = self._take_poison()
            if poison == "exception":
                raise RuntimeError("poisoned")
            self._close_seconds = 3.0 if poison == "slow close" else self._close_seconds
            observation[0] = _OBSERVATIONS.get(poison, observation[0])
            reward = _REWARDS.get(poison, reward)
        return observation, reward, *rest

    def _take_poison(self) -> str:
        try:
            poison = self._poison.read_text()
            self._poison.unlink()
        except FileNotFoundError:  # it was withdrawn
            return ""
        return poison

    def close(self) -> None:
        time.sleep(self._close_seconds)
        self._program.terminate()
        self._program.wait()
        self._open.unlink()


class SteeredFragile(Fragile):
    """For algorithms that need a continuous action."""

    def __init__(self) -> None:
        super().__init__()
        self._push, self.action_space = self.action_space, gymnasium.spaces.Box(-1, 1, (1,))

    def step(self, action: Any) -> Any:
        steering, self.action_space = self.action_space, self._push
        self.force_mag = 10 * abs(float(action[0]))
        try:
            return super().step(int(action[0] > 0))
        finally:
            self.action_space = steering


gymnasium.register("Fragile-v0", Fragile, max_episode_steps=500)
gymnasium.register("SteeredFragile-v0", SteeredFragile, max_episode_steps=500)
