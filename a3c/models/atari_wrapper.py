"""Making one of Gymnasium's Atari envs behave as the env that a model was trained on."""

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from ale_py import Action
from ale_py.env import AtariEnv

from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.models.history import action_repeats


class AtariAsTrained(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pools the frames that the env skips, and presses FIRE for each life if training did.

    An id such as `ALE/Pong-v5` returns only the last of its skipped frames, in which sprites that
    flicker are missing. Observations are whole screens, in grey unless the model sees colour.
    """

    def __init__(self, env: Any, task: Task) -> None:
        assert task.atari and task.frames
        if not isinstance(getattr(env, "unwrapped", None), AtariEnv):
            raise BadInput("wrap() takes one Atari env, as gymnasium.make builds it")
        super().__init__(env)
        game, self._ale = task.atari, env.unwrapped.ale
        if env.spec and (env.spec.kwargs.get("frameskip", 4) != 1) != game.env_skips:
            needed = "skips frames itself" if game.env_skips else "has frameskip=1"
            raise BadInput(f"this model needs an env that {needed}; use the id it was trained on")
        self._grab = self._ale.getScreenRGB if task.frames.colour else self._ale.getScreenGrayscale
        self.observation_space = gymnasium.spaces.Box(0, 255, self._grab().shape, np.uint8)
        self._screens: deque[np.ndarray] = deque(maxlen=game.pooled)
        actions = game.action_set(self._ale)
        presses_fire = game.fire_reset and Action.FIRE in actions
        self._fire = actions.index(Action.FIRE) if presses_fire else None
        self._repeats, self._steps, self._lives, self._must_fire = action_repeats(task), 0, 0, True

    def reset(self, **keywords: Any) -> tuple[np.ndarray, dict[str, Any]]:
        _, info = self.env.reset(**keywords)
        self._steps, self._lives, self._must_fire = 0, self._ale.lives(), True
        return self._grab(), info

    def step(self, action: Any) -> tuple[Any, ...]:
        action = self._fire if self._must_fire and self._fire is not None else action
        self._screens.clear()
        bare: Any = self.env.unwrapped
        bare.ale = _Watched(self._ale, lambda: self._screens.append(self._grab()))
        try:
            _, *outcome = self.env.step(action)
        finally:
            bare.ale = self._ale
        self._steps += 1
        if self._steps % self._repeats == 0:  # the policy's action has ended
            self._must_fire, self._lives = self._ale.lives() < self._lives, self._ale.lives()
        return np.max(self._screens, axis=0), *outcome


class _Watched:
    """Stands in for an emulator, and calls `on_frame` after each frame that it runs."""

    def __init__(self, ale: Any, on_frame: Any) -> None:
        self._ale, self._on_frame = ale, on_frame

    def act(self, *arguments: Any) -> Any:
        reward = self._ale.act(*arguments)
        self._on_frame()
        return reward

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ale, name)
