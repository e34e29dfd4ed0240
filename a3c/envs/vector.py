"""Splitting a Gymnasium vector env's results by sub-env, in any autoreset mode."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from gymnasium.wrappers.vector import NormalizeObservation, NormalizeReward

from a3c.envs.spaces.masks import KEY, METHOD
from a3c.envs.taps import Tap, tapped
from a3c.envs.wrappers import layers
from a3c.errors import BadInput

Info = dict[str, Any]
View = tuple[Any, Info]  # one sub-env's observation and info

_MODES = {x.name.lower().replace("_", "-"): x for x in AutoresetMode}  # by --autoreset-mode
# Where same-step autoreset leaves an episode's last observation: in Gymnasium, in its releases
# before 1.0, and in Stable-Baselines3 and SuperSuit.
_FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


class SubEnvs:
    """The sub-envs of a vector env.

    The trainer may cut the episode of a sub-env that cannot be reset alone. That sub-env then
    waits, idle, until its episode really ends or until all sub-envs can be reset together.

    Attributes:
        ended: Which sub-envs have ended an episode and are not yet restarted, bool [num_envs].
        idle: Which sub-envs spent the last step on an autoreset or on waiting, bool [num_envs].
    """

    def __init__(self, env: Any, with_masks: bool, assumed_mode: str) -> None:
        """`assumed_mode` is the value of --autoreset-mode, for an env that states no mode."""
        self._env, self._size, base = env, env.num_envs, env.unwrapped
        self._space = batch_space(env.single_observation_space, self._size)
        self._mode, self._assumed_mode = _stated_mode(env), _MODES.get(assumed_mode)
        # Without shared memory, an AsyncVectorEnv still autoresets after it has been reset.
        self._repeats_resets = isinstance(base, AsyncVectorEnv) and not base.shared_memory
        self._takes_reset_mask = not self._repeats_resets and _takes_reset_mask(env)
        if self._takes_reset_mask and env is not base:
            innermost = next(x for x in layers(env) if x.env is base)
            innermost.env = tapped(base)  # so that the wrappers see the reset_mask too
        self._masks = _mask_method(env) if with_masks else None
        self._views: list[View] = []
        self._is_fresh = False  # no step has followed the last reset
        self.ended = np.zeros(self._size, bool)
        self._waiting = np.zeros(self._size, bool)
        self.idle = np.zeros(self._size, bool)

    def reset(self, seed: int | None) -> list[View]:
        """Reset every sub-env."""
        self._views = self._split(*self._env.reset(seed=seed))
        self.ended &= self._repeats_resets
        self._waiting[:], self._is_fresh = False, True
        return self._views

    def step(self, actions: Any) -> list[tuple[Any, Any, Any, Any, Info]]:
        """Step the vector env. Returns each sub-env's result, as a single env would give it."""
        self.idle = self._waiting | (self.ended & (self._mode is AutoresetMode.NEXT_STEP))
        observations, rewards, terminated, truncated, infos = self._env.step(actions)
        self._views, self._is_fresh = self._split(observations, infos), False
        self.ended = np.logical_or(np.asarray(terminated), np.asarray(truncated))
        if self._mode is None and self.ended.any():
            self._mode = self._infer_mode(self._views[self.ended.argmax()][1])
        self._waiting &= ~self.ended
        steps = []
        for i, (observation, info) in enumerate(self._views):
            if self.ended[i] and self._mode is AutoresetMode.SAME_STEP and not self.idle[i]:
                observation, info = _final_view(observation, info, terminated[i])
            steps.append((observation, rewards[i], terminated[i], truncated[i], info))
        return steps

    def restart(self, index: np.ndarray) -> dict[int, View]:
        """Start the next episode in these sub-envs.

        Returns:
            The first observation and info of each sub-env whose episode has now begun. One that
            is missing will be idle in the next step.
        """
        wanted = np.zeros(self._size, bool)
        wanted[index] = True
        if self._is_fresh:
            return {i: self._views[i] for i in index.tolist()}
        if self._mode is AutoresetMode.SAME_STEP:  # those that ended have restarted already
            wanted, self.ended = wanted & ~self.ended, self.ended & ~wanted
        if (self._takes_reset_mask or self._mode is AutoresetMode.DISABLED) and wanted.any():
            views = self._split(*self._env.reset(options={"reset_mask": wanted.copy()}))
            for i in np.flatnonzero(wanted).tolist():
                self._views[i], self.ended[i] = views[i], False
        else:
            self._waiting |= wanted & ~self.ended
        is_between_episodes = self._waiting | self.ended
        if self._waiting.any() and is_between_episodes.all():
            return dict(enumerate(self.reset(None)))
        return {i: self._views[i] for i in index.tolist() if not is_between_episodes[i]}

    def _infer_mode(self, info: Info) -> AutoresetMode:
        """Judge by the info of the first episode's last step."""
        if any(info.get(key) is not None for key in _FINAL_KEYS):
            return AutoresetMode.SAME_STEP
        if self._assumed_mode is None:
            raise BadInput(
                "the vector env does not state when it resets a finished sub-env; set its "
                "metadata['autoreset_mode'], or use --autoreset-mode same-step if the last step "
                "of an episode returns the next one's first observation, --autoreset-mode "
                "next-step if the step after it does, or --autoreset-mode disabled"
            )
        return self._assumed_mode

    def _split(self, observations: Any, infos: Any) -> list[View]:
        rows = self._rows(infos) if isinstance(infos, Mapping) else [dict(x or ()) for x in infos]
        if self._masks and not any(KEY in row for row in rows):
            for row, mask in zip(rows, self._masks(), strict=True):
                row[KEY] = mask
        return list(zip(iterate(self._space, observations), rows, strict=True))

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


def _stated_mode(env: Any) -> AutoresetMode | None:
    mode = getattr(env.unwrapped, "autoreset_mode", (env.metadata or {}).get("autoreset_mode"))
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise BadInput(
            f"the vector env's autoreset_mode is {mode!r}; give a gymnasium.vector.AutoresetMode"
        ) from None


def _takes_reset_mask(env: Any) -> bool:
    """Whether a partial reset is known to work. Other envs may ignore the mask and reset all."""
    if not isinstance(env, VectorWrapper):
        return type(env).reset in (SyncVectorEnv.reset, AsyncVectorEnv.reset)
    is_known = isinstance(env, Tap) or type(env).__module__.startswith("gymnasium.")
    has_state = isinstance(env, NormalizeObservation | NormalizeReward)
    return is_known and not has_state and _takes_reset_mask(env.env)


def _final_view(observation: Any, info: Info, terminated: bool) -> View:
    """The last observation and info of an episode, from a step with same-step autoreset."""
    final = next((info[key] for key in _FINAL_KEYS if info.get(key) is not None), None)
    if final is None and not terminated:
        raise BadInput(
            "the vector env cut an episode and gave no info['final_obs'] to bootstrap from; give "
            "it, as same-step autoreset requires"
        )
    if "final_info" in info:  # the rest of the info then belongs to the reset
        info = info["final_info"] or {}
    info = {key: x for key, x in info.items() if key not in _FINAL_KEYS}
    return observation if final is None else final, info
