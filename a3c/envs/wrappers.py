"""What goes around a Gymnasium env, or reaches into its layers: wrappers, limits and seeds."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from a3c import references
from a3c.errors import BadInput, describe


class Wrapper(NamedTuple):
    """One that the user named."""

    name: str
    build: Callable[..., Any]
    keywords: dict[str, Any]

    @classmethod
    def find(cls, text: str, from_model: bool) -> "Wrapper":
        name, _, keywords = text.partition(" ")
        build = references.find(name, "wrapper", announce=from_model)
        is_class = isinstance(build, type) and issubclass(build, gymnasium.Wrapper | VectorWrapper)
        if from_model and keywords and not is_class and "<" not in name:
            # A file that picks both a function and its arguments could run anything.
            raise BadInput(f"the model asks to call {name} with arguments; allow it with --wrapper")
        return cls(name, build, json.loads(keywords or "{}"))

    def __call__(self, env: Any) -> Any:
        try:
            wrapped = self.build(env, **self.keywords)
            if not isinstance(wrapped, gymnasium.Env | VectorEnv):
                raise TypeError(f"it gave a {type(wrapped).__name__}, not an env")
        except Exception as error:
            env.close()
            raise BadInput(
                f"the wrapper {self.name} failed ({describe(error)}); it is called as "
                "Name(env, **keywords), with the JSON object that follows its name"
            ) from error
        return wrapped


class ActionRepeat(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds each action for several steps, and sums their rewards."""

    def __init__(self, env: gymnasium.Env[Any, Any], repeats: int) -> None:
        super().__init__(env)
        self._repeats = repeats

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total: Any = 0.0
        for _ in range(self._repeats):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


def layers(env: Any) -> Iterator[Any]:
    """The env and all that it wraps, the envs of a SyncVectorEnv too."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, gymnasium.vector.SyncVectorEnv):
        for inner in env.envs:
            yield from layers(inner)


def time_limit(env: Any) -> int | None:
    return min(
        (x._max_episode_steps for x in layers(env) if isinstance(x, TimeLimit)), default=None
    )


def lift_time_limits(env: Any) -> None:
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = sys.maxsize


def seed_spaces(env: Any, seed: int) -> None:
    """An env may draw from any space that it holds, and reset() seeds none of them."""
    random = np.random.default_rng([seed, 1])  # apart from the env's own stream
    for layer in layers(env):
        for holder in (layer, *type(layer).__mro__):
            for value in getattr(holder, "__dict__", {}).values():
                if isinstance(value, gymnasium.Space):
                    value.seed(int(random.integers(2**31)))
