"""Wrappers with running statistics, such as NormalizeObservation and NormalizeReward.

Each instance of such a wrapper learns statistics of its own, and a model file has none of them.
So NormalizeObservation is bypassed: the network's own normalisation does the same job, and is
shared by all processes and saved. NormalizeReward still scales the rewards that are learned
from, but scores are taken from the rewards that enter it.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, VectorEnv

from a3c.envs.taps import tapped
from a3c.envs.wrappers import as_scalar, inner_envs, layers
from a3c.errors import BadInput

# Gymnasium's wrappers, their subclasses and most copies of them keep their statistics here.
_OBSERVATION_STATISTICS, _REWARD_STATISTICS = "obs_rms", "return_rms"
_HUGE = 1e12  # far beyond any clipping range
_FIX = "remove it, since the network standardises its inputs itself and saves the statistics"


class _Bypass:
    """Replaces a wrapper's transform. While `probe` is set, it returns that value everywhere."""

    probe: float | None = None

    def __call__(self, observation: Any) -> Any:
        return observation if self.probe is None else np.full(np.shape(observation), self.probe)


def find_normalized(env: Any) -> tuple[str, ...]:
    """Which of "observations" and "rewards" a wrapper normalises by running statistics."""
    found = {
        "observations": any(map(_normalizes_observations, layers(env))),
        "rewards": any(map(_normalizes_rewards, layers(env))),
    }
    return tuple(name for name, is_found in found.items() if is_found)


def check_reachable(env: Any) -> None:
    """Refuse a normalising wrapper in a subprocess of an AsyncVectorEnv."""
    names = {_OBSERVATION_STATISTICS: "NormalizeObservation", _REWARD_STATISTICS: "NormalizeReward"}
    for statistics, name in names.items() if isinstance(env.unwrapped, AsyncVectorEnv) else ():
        if any(env.unwrapped.call("has_wrapper_attr", statistics)):
            raise BadInput(
                f"the running statistics of {name} are out of reach inside an AsyncVectorEnv; put "
                f"gymnasium.wrappers.vector.{name} around the vector env, or use a SyncVectorEnv"
            )


def bypass_normalization(env: Any, outer: tuple[Any, ...] = ()) -> list[Any]:
    """Make each NormalizeObservation in the env, and any clipping after it, change nothing.

    One whose statistics the user has frozen is left alone.

    Args:
        env: A single or vector env. It is changed in place.
        outer: The wrappers around it, for the recursion.

    Returns:
        The normalising wrappers that were bypassed.

    Raises:
        BadInput: A wrapper does more than normalise and clip.
    """
    found = [x for inner in inner_envs(env) for x in bypass_normalization(inner, (env, *outer))]
    if not _normalizes_observations(env):
        return found
    with contextlib.suppress(AttributeError):
        env.obs_rms.mean, env.obs_rms.var, env.obs_rms.update = 0.0, 1.0, _Bypass()
    if not _keeps_small_values(env):
        raise BadInput(
            f"the wrapper {type(env).__name__} does more than NormalizeObservation, and a saved "
            f"model would lack its running statistics; {_FIX}"
        )
    for wrapper in (env, *(x for x in outer if _keeps_small_values(x) and _saturates(x))):
        setattr(wrapper, _transform_name(wrapper), _Bypass())
    return [*found, env]


def is_bypassed(wrapper: Any) -> bool:
    return isinstance(vars(wrapper).get(_transform_name(wrapper)), _Bypass)


def check_bypass(bypassed: list[Any], reset: Callable[[], Any]) -> None:
    """Refuse an env in which another wrapper relies on normalised observations.

    Args:
        bypassed: The result of `bypass_normalization`.
        reset: Resets the env and returns its observation, or that of its first sub-env.
    """
    bypasses = [getattr(x, _transform_name(x)) for x in bypassed]
    for probe in (0.25, _HUGE) if bypassed else ():
        for bypass in bypasses:
            bypass.probe = probe
        arrived = sum(np.isclose(x, probe).sum() for x in _arrays(reset()))
        for bypass in bypasses:
            bypass.probe = None
        space = getattr(bypassed[0], "single_observation_space", bypassed[0].observation_space)
        if arrived < math.prod(space.shape):
            raise BadInput(
                f"a wrapper changes the output of {type(bypassed[0]).__name__}, and a saved model "
                f"would lack the running statistics of NormalizeObservation; {_FIX}"
            )


def check_other_wrappers(env: Any, reset: Callable[[], Any]) -> None:
    """Refuse an observation wrapper of the user's that learns from one episode for the next.

    It is shown very large values, so the env must not be used afterwards.
    """
    for wrapper in layers(env):
        if type(wrapper).__module__.startswith("gymnasium."):
            continue
        scale, before = max(_largest_number(wrapper), 1), _transform(wrapper, 0.5)
        if before is None or _transform(wrapper, 1e5 * scale) is None:
            continue
        reset()
        # Comparing outputs alone would also catch a wrapper that adds noise.
        remembers = _largest_number(wrapper) > 100 * scale
        if remembers and np.any(before != _transform(wrapper, 0.5)):
            raise BadInput(
                f"the wrapper {type(wrapper).__name__} keeps running statistics, as "
                f"NormalizeObservation does, and a saved model would lack them; {_FIX}"
            )


class RawRewards:
    """Makes an env return the rewards from before its NormalizeReward.

    Attributes:
        normalized: What the env would have returned from its latest step.
    """

    def __init__(self) -> None:
        self.normalized: Any = 0.0
        self._sums: list[Any] = []  # for each NormalizeReward, what entered it during this step

    @classmethod
    def wrap(cls, env: Any) -> Any:
        """Return the env as it is if it has no NormalizeReward, and otherwise wrapped."""
        raw = cls()
        for layer in list(layers(env)):
            if _normalizes_rewards(layer) and not any(map(_normalizes_rewards, layers(layer.env))):
                layer.env = tapped(layer.env, raw._counter())
        return tapped(env, raw) if raw._sums else env

    @classmethod
    def of(cls, env: Any) -> "RawRewards | None":
        """The instance that `wrap` put around this env, if there is one."""
        listener = getattr(env, "listener", None)
        return listener if isinstance(listener, cls) else None

    def _counter(self) -> Callable[[Any, Any, Any], tuple[Any, Any]]:
        position = len(self._sums)
        self._sums.append(0.0)

        def count(observation: Any, reward: Any, info: Any) -> tuple[Any, Any]:
            if reward is not None:
                self._sums[position] = self._sums[position] + np.asarray(reward, float)
            return reward, info

        return count

    def __call__(self, observation: Any, reward: Any, info: Any) -> tuple[Any, Any]:
        sums, self._sums = np.hstack(self._sums), [0.0] * len(self._sums)
        if reward is None:
            return None, info
        if sums.size != np.size(reward):
            raise BadInput("only some sub-envs have a NormalizeReward; give it to all or to none")
        self.normalized = reward
        return (sums if np.ndim(reward) else as_scalar(sums)), info


def _normalizes_rewards(layer: Any) -> bool:
    return _REWARD_STATISTICS in vars(layer) and len(inner_envs(layer)) == 1


def _normalizes_observations(layer: Any) -> bool:
    is_frozen = not getattr(layer, "update_running_mean", True)
    return _OBSERVATION_STATISTICS in vars(layer) and not is_frozen


def _transform_name(wrapper: Any) -> str:
    return "observations" if isinstance(wrapper, VectorEnv) else "observation"


def _transform(wrapper: Any, value: float) -> np.ndarray | None:
    """An observation wrapper's output for a Box filled with `value`. None for any other layer."""
    kinds = gymnasium.ObservationWrapper, gymnasium.vector.VectorObservationWrapper
    space = wrapper.env.observation_space if isinstance(wrapper, kinds) else None
    if isinstance(space, spaces.Box):
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            transform = getattr(wrapper, _transform_name(wrapper))
            return np.array(transform(np.full(space.shape, value, np.float32)), float)
    return None


def _keeps_small_values(wrapper: Any) -> bool:
    """Whether it passes values near 0 through unchanged."""
    outputs = {value: _transform(wrapper, value) for value in (-0.75, 0.5)}
    return all(
        x is not None
        and x.shape == wrapper.env.observation_space.shape
        and np.allclose(x, value, 0.01)
        for value, x in outputs.items()
    )


def _saturates(wrapper: Any) -> bool:
    """Whether it clips large values."""
    first, second = (_transform(wrapper, value) for value in (_HUGE, 2 * _HUGE))
    return first is not None and bool((first == second).all())


def _arrays(value: Any) -> Iterator[np.ndarray]:
    """The numeric arrays and scalars within any dicts and tuples."""
    if isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _arrays(part)
    elif (
        isinstance(value, np.ndarray | np.number | float) and np.asarray(value).dtype.kind in "iuf"
    ):
        yield np.asarray(value)


def _largest_number(wrapper: Any) -> float:
    """The largest magnitude among a wrapper's attributes, and those of its helper objects."""
    held = [
        x
        for x in vars(wrapper).values()
        if not isinstance(x, gymnasium.Env | VectorEnv | spaces.Space)
    ]
    arrays = _arrays(tuple(getattr(x, "__dict__", x) for x in held))
    return max((np.abs(x[np.isfinite(x)]).max(initial=0) for x in arrays), default=0.0)
