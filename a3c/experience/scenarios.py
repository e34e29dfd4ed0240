"""Recognising an env whose episodes follow from its earlier ones, and not from the seed.

Such an env takes the next day of a data set at each reset or at each episode's end, or draws from
a generator that it seeded with a constant. All its new instances play the same episode, so one
instance must play a test's episodes in sequence.
"""

import random
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from a3c.envs.backends.single import GymnasiumBatch
from a3c.envs.batch import EnvBatch, Episode
from a3c.envs.wrappers import layers
from a3c.policy.compute import one_thread

_CONTAINERS = tuple, list, dict, np.ndarray


def state_after_reset(
    envs: EnvBatch, seed: int, with_wrappers: bool = True, only_place: bool = False
) -> list[Any]:
    """Reset the first env with this seed, and return its observation and its own attributes.

    If two calls give different results, the env has scenarios. The result is empty for an env that
    cannot be looked into.

    Args:
        with_wrappers: If false, return only the innermost env's attributes.
        only_place: Leave out arrays and containers. Use it to compare states between which an
            episode was played, since those often hold only a record of that episode.
    """
    if type(envs) is not GymnasiumBatch:
        return []
    with one_thread(seed):
        envs.seed([seed])
        envs.reset(np.arange(1))
    chain = layers(envs.envs[0] if with_wrappers else envs.envs[0].unwrapped)
    own = [x for x in chain if not x.__module__.startswith("gymnasium.")]
    held = [x for layer in own for x in vars(layer).values()]
    values = [_comparable(x) for x in held if not (only_place and isinstance(x, _CONTAINERS))]
    observed = [x[0].tobytes() for x in envs.observation.values() if with_wrappers]
    return [re.sub(r"0x\w+", "", repr(values)), *observed]  # without memory addresses


def _comparable(value: Any) -> Any:
    """Plain data as it is, a random generator's state, and None for any other object."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if type(value) is random.Random:
        return value.getstate()
    return value if isinstance(value, (int, float, str, np.generic, *_CONTAINERS)) else None


def are_alike(episodes: Sequence[Episode]) -> bool:
    """Whether there are several episodes, and all may be copies of one."""
    return len(episodes) > 1 and len({(x.score, x.length) for x in episodes}) == 1
