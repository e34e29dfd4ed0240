"""A user's own Gymnasium vector env as a batch."""

from collections.abc import Sequence

import numpy as np

from a3c.envs.backends.single import GymnasiumBatch, as_outcome, checked_step, copy_info, lives_of
from a3c.envs.batch import Outcome, Step
from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.observations import MASK
from a3c.envs.vector import SubEnvs
from a3c.envs.wrappers import seed_spaces


class VectorBatch(GymnasiumBatch):
    """Sub-envs can only step together, so those outside a step's `index` take a legal action."""

    def __init__(self, envs: EnvFactory, seeds: Sequence[int], render: bool) -> None:
        super().__init__(envs, seeds[:1], render)
        self._sub_envs = SubEnvs(self.envs[0], self._masks is not None)
        self._actions = np.zeros((self.size, self.action_codec.width), self.action_codec.dtype)

    def step(self, actions: np.ndarray, index: np.ndarray | None = None) -> Step:
        if index is not None and self._masks:
            ends = np.cumsum(self.action_codec.sizes)
            for column, legal in enumerate(np.hsplit(self.observation[MASK], ends[:-1])):
                self._actions[:, column] = legal.argmax(1)
        self._actions[self._all_envs if index is None else index] = actions
        step = super().step(actions, index)
        self._actions[:] = 0
        step.idle = self._sub_envs.idle
        return step

    def reset(self, index: np.ndarray | None = None) -> None:
        """Reset every sub-env, whatever the `index`."""
        if (seed := self._unused_seeds.pop(0, None)) is not None:
            seed >>= 1  # sub-env i takes seed + i, which must stay below 2^31
            seed_spaces(self.envs[0], seed)
        self._sub_envs.reset(seed)
        super().reset()

    def _reset(self, index: np.ndarray) -> list[int]:
        views = self._sub_envs.restart(index)
        for i, view in zip(index.tolist(), views, strict=True):
            if view:
                self._observe(i, *view, starts=True)
        return [lives_of(view[1]) if view else 0 for view in views]

    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        steps = self._sub_envs.step(self.action_codec.decode_batch(self._actions))
        idle, results = self._sub_envs.idle, []
        for i, step in enumerate(steps):
            observation, reward, terminated, truncated, info = checked_step(step)
            self._observe(i, observation, info, starts=idle[i], ended=terminated or truncated)
            result = reward, terminated, truncated, copy_info(info) if self._copies_infos else info
            results.append((0.0, False, False, {}) if idle[i] else result)
        others = set(range(self.size)) - set(index.tolist())
        if ended := [i for i in others if any(results[i][1:3])]:
            self._reset(np.array(ended))
        self._lengths[idle] = -1  # an idle step is no part of the episode
        return as_outcome([results[i] for i in index])
