"""CartPole that goes wrong on demand, for faults.py."""

import multiprocessing
import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

POISONS = ("nan observation", "infinite reward", "huge reward", "exception")


def poison_file(folder: Path, pid: int) -> Path:
    return folder / f"poison-{pid}"


class Fragile(CartPoleEnv):
    """Takes the poison that a file names for its process, once."""

    def __init__(self) -> None:
        super().__init__()
        self._poison = poison_file(Path.cwd(), os.getpid())

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        if multiprocessing.parent_process() and self._poison.exists():
            poison = self._poison.read_text()
            self._poison.unlink()
            if poison == "exception":
                raise RuntimeError("poisoned")
            observation = observation * np.nan if poison == "nan observation" else observation
            reward = {"infinite reward": np.inf, "huge reward": 1e38}.get(poison, reward)
        return observation, reward, *rest


gymnasium.register("Fragile-v0", Fragile, max_episode_steps=500)
