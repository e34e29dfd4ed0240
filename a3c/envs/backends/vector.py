"""The user's own vector env behind the batch contract."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from a3c.envs.backends.single import GymnasiumBatch, Result, checked_step, lives_of
from a3c.envs.batch import Outcome, Step
from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.observations import MASK
from a3c.envs.vector import Slots
from a3c.envs.wrappers import seed_spaces


class VectorBatch(GymnasiumBatch):
    """Its envs can only step together, so those left out play on, unheeded."""

    def __init__(self, envs: EnvFactory, seeds: Sequence[int], render: bool) -> None:
        super().__init__(envs, seeds[:1], render, envs.task.vector_size)
        self._slots = Slots(self.envs[0], self._masks is not None)
        self._all_actions: Any = None  # only during a step

    def step(self, actions: np.ndarray, index: np.ndarray | None = None) -> Step:
        if index is None:
            rows = actions
        else:
            rows = self._first_legal_actions()
            rows[index] = actions
        self._all_actions = self.action_codec.decode_batch(rows)
        try:
            step = super().step(actions, index)
        finally:
            self._all_actions = None
        step.idle = self._slots.idle
        return step

    def _first_legal_actions(self) -> np.ndarray:
        codec = self.action_codec
        rows = np.zeros((self.size, codec.width), codec.dtype)
        if self._masks:
            for n, flags in enumerate(
                np.hsplit(self.observation[MASK], np.cumsum(codec.sizes))[:-1]
            ):
                rows[:, n] = flags.argmax(1)
        return rows

    def _reset(self, index: np.ndarray) -> list[int]:
        if self._all_actions is not None:
            return self._restart(index.tolist())
        if (seed := self._unused_seeds.pop(0, None)) is not None:
            seed >>= 1  # env i takes seed + i, which must stay below 2^31
            seed_spaces(self.envs[0], seed)
        views = self._slots.reset(seed)
        for i, view in enumerate(views):
            self._observe(i, *view, starts=True)
        return [lives_of(views[i][1]) for i in index.tolist()]

    def _restart(self, index: list[int]) -> list[int]:
        views = self._slots.restart(index)
        for i, view in zip(index, views, strict=True):
            if view:
                self._observe(i, *view, starts=True)
        return [lives_of(view[1]) if view else 0 for view in views]

    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        steps = list(map(checked_step, self._slots.step(self._all_actions)))
        idle, heeded = self._slots.idle, index.tolist()
        for i, (observation, _, over, cut, info) in enumerate(steps):
            self._observe(i, observation, info, starts=idle[i], ended=over or cut)
        results: list[Result] = [
            (0.0, False, False, {}) if idle[i] else steps[i][1:] for i in heeded
        ]
        results = [(reward, over, cut, self._keep(info)) for reward, over, cut, info in results]
        if ended := [i for i in set(range(self.size)) - set(heeded) if any(steps[i][2:4])]:
            self._restart(ended)
        self._lengths[idle] = -1  # an idle step is no part of the episode
        return self._outcome(results)

    def _picture(self) -> Any:
        pictures = self.envs[0].render()
        return None if pictures is None else pictures[0]
