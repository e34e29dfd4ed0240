"""Splitting a Gymnasium vector env's results by sub-env, in any autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, iterate

from a3c.envs.spaces.masks import KEY, METHOD
from a3c.envs.wrappers import layers
from a3c.errors import BadInput

Info = dict[str, Any]
View = tuple[Any, Info]  # one sub-env's observation and info


class SubEnvs:
    """The sub-envs of a vector env.

    Attributes:
        idle: Which sub-envs spent the last step on a next-step autoreset, bool [num_envs].
    """

    def __init__(self, env: Any, with_masks: bool) -> None:
        self._env, self._size = env, env.num_envs
        self._space = batch_space(env.single_observation_space, self._size)
        stated = (env.metadata or {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        # Other vector envs refuse a reset_mask, or ignore it and reset every sub-env.
        is_stock = type(env) in (SyncVectorEnv, AsyncVectorEnv)
        self._resets_some = is_stock or self._mode is AutoresetMode.DISABLED
        self._masks = _mask_method(env) if with_masks else None
        self._views: list[View] = []
        self._is_fresh = False  # no step has followed the last reset
        self._ended = np.zeros(self._size, bool)  # and not yet restarted
        self.idle = np.zeros(self._size, bool)

    def reset(self, seed: int | None) -> list[View]:
        """Reset every sub-env."""
        self._views = self._split(*self._env.reset(seed=seed))
        self._ended[:], self._is_fresh = False, True
        return self._views

    def step(self, actions: Any) -> list[tuple[Any, Any, Any, Any, Info]]:
        """Step the vector env. Returns each sub-env's result, as a single env would give it."""
        self._is_fresh = False
        self.idle = self._ended & (self._mode is AutoresetMode.NEXT_STEP)
        observations, rewards, terminated, truncated, infos = self._env.step(actions)
        self._views = self._split(observations, infos)
        self._ended = np.logical_or(terminated, truncated)
        steps = []
        for i, (observation, info) in enumerate(self._views):
            if self._ended[i] and self._mode is AutoresetMode.SAME_STEP:
                if info.get("final_obs") is not None:
                    observation = info["final_obs"]
                elif not terminated[i]:
                    raise BadInput(
                        "the vector env cut an episode and gave no info['final_obs'] to "
                        "bootstrap from; give it, as same-step autoreset requires"
                    )
                info = info.get("final_info") or info
            steps.append((observation, rewards[i], terminated[i], truncated[i], info))
        return steps

    def restart(self, index: np.ndarray) -> list[View | None]:
        """Start the next episode in these sub-envs.

        If the trainer cut an episode and the sub-env cannot be reset alone, it simply continues.

        Returns:
            The first observation and info of each, or None if its reset takes another step.
        """
        wanted = np.zeros(self._size, bool)
        wanted[index] = True
        if self._mode is AutoresetMode.SAME_STEP:
            wanted, self._ended = wanted & ~self._ended, self._ended & ~wanted
        if self._resets_some and wanted.any() and not self._is_fresh:
            views = self._split(*self._env.reset(options={"reset_mask": wanted.copy()}))
            for i in np.flatnonzero(wanted).tolist():
                self._views[i], self._ended[i] = views[i], False
        return [None if self._ended[i] else self._views[i] for i in index]

    def _split(self, observations: Any, infos: Mapping[str, Any]) -> list[View]:
        if self._masks and KEY not in infos:
            infos = {**infos, KEY: self._masks()}
        return list(zip(iterate(self._space, observations), self._rows(infos), strict=True))

    def _rows(self, infos: Mapping[str, Any]) -> list[Info]:
        """Split batched infos. `infos["_key"]` says which sub-envs have a value for `key`."""
        rows: list[Info] = [{} for _ in range(self._size)]
        for key, values in infos.items():
            if str(key).startswith("_") and key[1:] in infos:
                continue
            if isinstance(values, Mapping):
                values = self._rows(values)
            is_batch = isinstance(values, list | tuple) or np.ndim(values) > 0
            if is_batch and len(values) == self._size:
                for i in np.flatnonzero(infos.get(f"_{key}", np.ones(self._size))).tolist():
                    rows[i][key] = values[i]
        return rows


def _mask_method(env: Any) -> Any:
    """A function that returns the masks of all sub-envs, or None if they have no such method."""
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return (lambda: inner.call(METHOD)) if all(inner.call("has_wrapper_attr", METHOD)) else None
    return next((getattr(x, METHOD) for x in layers(env) if hasattr(x, METHOD)), None)
