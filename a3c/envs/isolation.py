"""Keeping an env's instances apart from each other, and from the agent's random numbers."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
import torch
from gymnasium.vector import VectorEnv

from a3c.envs.wrappers import inner_envs, layers
from a3c.errors import BadInput

# By id, the innermost envs of all this process's open batches: the trainer's and the tester's.
_in_use: WeakValueDictionary[int, Any] = WeakValueDictionary()


def reserve(env: Any) -> None:
    """Note that the env is in use. Raises `BadInput` if it, or an env inside it, already is."""
    cores = _cores(env)
    if len(set(map(id, cores))) < len(cores) or any(id(x) in _in_use for x in cores):
        raise BadInput(
            f"several instances of the env are the same {type(cores[-1]).__name__} object, so "
            "their episodes would mix; build a new env in each call, as in "
            "'lambda: Wrapper(MyEnv())', not 'lambda: env'"
        )
    _in_use.update({id(x): x for x in cores})


def release(env: Any) -> None:
    """Undo `reserve`."""
    for core in _cores(env):
        _in_use.pop(id(core), None)


def _cores(env: Any) -> list[Any]:
    """The innermost envs, and any envs that those hold as attributes."""
    cores: list[Any] = []
    for core in (layer for layer in layers(env) if not inner_envs(layer)):
        held = [
            x.unwrapped for x in vars(core).values() if isinstance(x, gymnasium.Env | VectorEnv)
        ]
        cores += {id(x): x for x in (core, *held)}.values()
    return cores


class OwnTorchGenerator:
    """Within `with`, torch's global generators follow a stream that belongs to a batch of envs.

    The agent samples its actions from those generators. Without this, an env that calls
    `torch.manual_seed` in its reset would make the agent repeat the same exploration.
    """

    def __init__(self, seed: int) -> None:
        self._generators = [torch.default_generator]
        if torch.cuda.is_initialized():
            self._generators.append(torch.cuda.default_generators[torch.cuda.current_device()])
        self.seed(seed)

    def seed(self, seed: int) -> None:
        # The offset keeps it apart from the agent's stream, which may have the same seed.
        fresh = (torch.Generator(x.device).manual_seed(seed + 2**31) for x in self._generators)
        self._states = [x.get_state() for x in fresh]

    def _swap(self, *exception: object) -> None:
        for i, generator in enumerate(self._generators):
            state, self._states[i] = self._states[i], generator.get_state()
            generator.set_state(state)

    __enter__ = __exit__ = _swap


@contextlib.contextmanager
def restoring_global_generators() -> Iterator[None]:
    """Restore NumPy's and Python's global generators afterwards.

    An env that seeds them with a constant as it is built would otherwise play the same episodes
    in every process and every test, whatever the run's seed.
    """
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
