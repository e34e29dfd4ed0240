"""A Gymnasium vector env, seen as its separate envs, whatever its autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import batch_space, iterate

from a3c.envs.spaces.masks import KEY, METHOD
from a3c.envs.wrappers import layers
from a3c.errors import BadInput

Info = dict[str, Any]
View = tuple[Any, Info]  # one env's observation and info


class Slots:
    def __init__(self, env: Any, with_masks: bool) -> None:
        self._env, self._size = env, env.num_envs
        self._space = batch_space(env.single_observation_space, self._size)
        stated = (env.metadata or {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))
        # Others take no reset_mask, or ignore it and reset every env.
        is_stock = type(env) in (SyncVectorEnv, AsyncVectorEnv)
        self._resets_some = is_stock or self._mode is AutoresetMode.DISABLED
        self._masks = _mask_method(env) if with_masks else None
        self._views: list[View] = []
        self._ended = np.zeros(self._size, bool)  # and not yet restarted
        self.idle = np.zeros(self._size, bool)  # the last step did nothing but reset these

    def reset(self, seed: int | None) -> list[View]:
        self._views = self._split(*self._env.reset(seed=seed))
        self._ended[:] = False
        return self._views

    def step(self, actions: Any) -> list[tuple[Any, Any, Any, Any, Info]]:
        """Each env's step. That which ends an episode has the episode's last observation."""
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

    def restart(self, index: list[int]) -> list[View | None]:
        """The start of each one's next episode, or None where that takes a further step.

        An episode that the trainer cut goes on as the next one, if it cannot be reset alone.
        """
        wanted = np.zeros(self._size, bool)
        wanted[index] = True
        if self._mode is AutoresetMode.SAME_STEP:
            wanted, self._ended = wanted & ~self._ended, self._ended & ~wanted
        if self._resets_some and wanted.any():
            views = self._split(*self._env.reset(options={"reset_mask": wanted.copy()}))
            for i in np.flatnonzero(wanted).tolist():
                self._views[i], self._ended[i] = views[i], False
        return [None if self._ended[i] else self._views[i] for i in index]

    def _split(self, observations: Any, infos: Mapping[str, Any]) -> list[View]:
        if self._masks and KEY not in infos:
            infos = {**infos, KEY: self._masks()}
        return list(zip(iterate(self._space, observations), self._rows(infos), strict=True))

    def _rows(self, infos: Mapping[str, Any]) -> list[Info]:
        """Under `_key`, a vector env says which of its envs have a value for `key`."""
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
    inner = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        return (lambda: inner.call(METHOD)) if all(inner.call("has_wrapper_attr", METHOD)) else None
    return next((getattr(x, METHOD) for x in layers(env) if hasattr(x, METHOD)), None)
