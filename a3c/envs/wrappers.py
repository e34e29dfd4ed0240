"""Wrapping a Gymnasium env, and reaching through its wrappers for time limits and spaces."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from a3c import references
from a3c.config.keywords import decode_keywords
from a3c.errors import BadInput, describe


class Wrapper(NamedTuple):
    """A wrapper given by --wrapper. Call it with an env to wrap that env."""

    name: str
    build: Callable[..., Any]
    keywords: dict[str, Any]

    @classmethod
    def find(cls, text: str, from_model: bool) -> "Wrapper":
        """Import `module:Name JSON`. `from_model` means that the text is from a model file."""
        name, _, keywords = text.partition(" ")
        build = references.find(name, "wrapper", announce=from_model)
        is_class = isinstance(build, type) and issubclass(build, gymnasium.Wrapper | VectorWrapper)
        if from_model and keywords and not is_class and "<" not in name:
            # A file that picks both a function and its arguments could run anything.
            raise BadInput(f"the model asks to call {name} with arguments; allow it with --wrapper")
        return cls(name, build, decode_keywords(json.loads(keywords or "{}"), f"--wrapper {name}"))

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


def as_scalar(reward: Any) -> Any:
    """Unpack a reward that is an array of one element."""
    return reward.item() if isinstance(reward, np.ndarray) else reward


def layers(env: Any) -> Iterator[Any]:
    """Yield the env and everything inside it, outermost first, with a SyncVectorEnv's sub-envs."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, gymnasium.vector.SyncVectorEnv):
        for inner in env.envs:
            yield from layers(inner)


def time_limit(env: Any) -> int | None:
    """The shortest `TimeLimit` around the env, in steps, or None if there is none."""
    limits = (x._max_episode_steps for x in layers(env) if isinstance(x, TimeLimit))
    return min(limits, default=None)


def lift_time_limits(env: Any) -> None:
    """Turn off every `TimeLimit` around the env."""
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = sys.maxsize


def seed_spaces(env: Any, seed: int) -> None:
    """Seed every space that the env holds. It may sample from them, and reset() seeds none."""
    random = np.random.default_rng([seed, 1])  # independent of the env's own generator
    for layer in layers(env):
        for holder in (layer, *type(layer).__mro__):
            for value in getattr(holder, "__dict__", {}).values():
                if isinstance(value, gymnasium.Space):
                    value.seed(int(random.integers(2**31)))
