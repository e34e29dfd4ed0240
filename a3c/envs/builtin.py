"""Two small envs that need no extra package: a memory task, and a goal task for HER."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Goals = dict[str, np.ndarray]


class Recall(gymnasium.Env[Any, Any]):
    """A cue shows at the first step. `delay` steps later, the matching action pays +1, else -1.

    A policy with no memory scores 0 on average.
    """

    def __init__(self, delay: int = 5) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,))
        self.action_space = spaces.Discrete(2)
        self._delay = delay

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._cue, self._waited = int(self.np_random.integers(2)), 0
        return np.array([2 * self._cue - 1, 0], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, Info]:
        answered = self._waited == self._delay
        self._waited += 1
        reward = (1.0 if action == self._cue else -1.0) if answered else 0.0
        return np.array([0, self._waited == self._delay], np.float32), reward, answered, False, {}


class BitFlip(gymnasium.Env[Any, Any]):
    """Flip one bit a step until all match the goal (Andrychowicz et al. 2017).

    Each step that misses the goal gives -1, and there are as many steps as bits.
    """

    def __init__(self, bits: int = 15) -> None:
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})
        self.action_space = spaces.Discrete(bits)
        self._bits = bits

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Goals, Info]:
        super().reset(seed=seed)
        self._state = self._goal = np.zeros(self._bits, np.int8)
        while np.array_equal(self._state, self._goal):
            self._state, self._goal = self.np_random.integers(
                2, size=(2, self._bits), dtype=np.int8
            )
        self._steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Goals, float, bool, bool, Info]:
        self._state[action] ^= 1
        self._steps += 1
        reached = bool(self.compute_terminated(self._state, self._goal, {}))
        out_of_time = self._steps >= self._bits
        return self._observe(), reached - 1.0, reached, out_of_time, {"is_success": reached}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return (achieved == desired).all(axis=-1)

    def _observe(self) -> Goals:
        return {
            "observation": self._state.copy(),
            "achieved_goal": self._state.copy(),
            "desired_goal": self._goal.copy(),
        }


gymnasium.register("Recall-v0", f"{__name__}:Recall", reward_threshold=0.95)
gymnasium.register("BitFlip-v0", f"{__name__}:BitFlip")
