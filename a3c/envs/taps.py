"""Wrappers that are slipped between a user's own, to see what the outer ones would hide."""

from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv, VectorWrapper

# Takes an observation, a reward (None after a reset) and an info. Returns a reward and an info.
Listener = Callable[[Any, Any, Any], tuple[Any, Any]]


class Tap:
    """Passes each result of a single or vector env through a listener.

    The wrapper outside it may use the attributes of the env inside, so it forwards those.
    """

    env: Any
    listener: Listener

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "listener" not in vars(self):  # while it is built or copied
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "listener" in vars(self) and name not in vars(self):
            setattr(self.env, name, value)
        else:
            super().__setattr__(name, value)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Any]:
        # Vector envs remove `reset_mask` from the options, which outer wrappers still need.
        observation, info = self.env.reset(seed=seed, options=options and dict(options))
        return observation, self.listener(observation, None, info)[1]

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward, info = self.listener(observation, reward, info)
        return observation, reward, terminated, truncated, info


class _SingleTap(Tap, gymnasium.Wrapper[Any, Any, Any, Any]):
    pass


class _VectorTap(Tap, VectorWrapper):
    pass


def tapped(env: Any, listener: Listener = lambda _, reward, info: (reward, info)) -> Any:
    """Wrap a single or vector env in a `Tap`."""
    tap = _VectorTap(env) if isinstance(env, VectorEnv) else _SingleTap(env)
    tap.listener = listener
    return tap
