"""The rules of play that all Atari back ends share."""

import abc
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ale_py import Action

from a3c.envs.batch import EnvBatch, Outcome
from a3c.envs.factory import EnvFactory
from a3c.envs.spaces.observations import PLAIN, push

FRAMES_PER_SECOND = 60
_USUAL_MAX_FRAMES = 108_000


class AtariBatch(EnvBatch):
    """Frame skip, stacking and FIRE. A back end only runs emulators and shrinks their screens."""

    def __init__(self, envs: EnvFactory, seeds: Sequence[int]) -> None:
        task, game, frames = envs.task, envs.task.atari, envs.task.frames
        assert game and frames
        super().__init__(len(seeds), task.observations, task.actions, envs.episode_limit)
        self._own_limit = None if envs.max_length else task.time_limit
        if (envs.max_length or 0) * game.skip[1] > game.max_frames >= _USUAL_MAX_FRAMES:
            game = replace(game, max_frames=0)
        self._game, self.forgets_each_life = game, game.forgets
        self._format = frames
        self._frames = np.zeros((self.size, frames.height, frames.width, frames.channels), np.uint8)
        self._random = [np.random.default_rng(seed) for seed in seeds]
        self._must_fire = np.zeros(self.size, bool)
        self._fire: int | None = None
        if game.fire_reset and Action.FIRE in (action_set := game.action_set(game.load(0))):
            self._fire = action_set.index(Action.FIRE)
        self._start(seeds)

    @abc.abstractmethod
    def _start(self, seeds: Sequence[int]) -> None:
        """Create the emulators."""

    @abc.abstractmethod
    def _restart(self, index: np.ndarray) -> Sequence[int] | np.ndarray:
        """Start new games after some idle frames, fill `_frames`, and return the lives."""

    @abc.abstractmethod
    def _advance(self, index: np.ndarray, actions: np.ndarray, repeats: list[int]) -> Outcome:
        """Hold each action for its number of frames, and fill `_frames`."""

    @property
    def steps_per_second(self) -> float:
        return FRAMES_PER_SECOND / (sum(self._game.skip) / 2)

    def _idle_frames(self, i: int) -> int:
        most = self._game.noop_max
        return most and int(self._random[i].integers(1, most + 1))

    def _reset(self, index: np.ndarray) -> Sequence[int] | np.ndarray:
        lives = self._restart(index)
        for i in index:
            self._format.start(self.observation[PLAIN][i], self._frames[i])
        self._must_fire[index] = True
        return lives

    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        low, high = self._game.skip
        repeats = [low if low == high else self._random[i].integers(low, high + 1) for i in index]
        if self._fire is not None:
            actions = np.where(self._must_fire[index], self._fire, actions)
        outcome = self._advance(index, actions, [int(n) for n in repeats])
        if self._fire is not None:
            self._must_fire[index] = np.less(np.asarray(outcome.lives), self._lives[index])
        stacks = self.observation[PLAIN]
        if self._own_limit:
            is_late = self._lengths[index] + 1 >= self._own_limit
            outcome = outcome._replace(truncated=is_late | outcome.truncated)
        if len(index) == self.size:
            push(stacks, self._frames)
        else:
            for i in index:
                push(stacks[i], self._frames[i])
        return outcome
