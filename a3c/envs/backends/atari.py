"""The preprocessing that all Atari back ends share."""

import abc
import itertools
import math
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
    """Frame skip, frame stacking and FIRE on reset. A subclass runs the emulators."""

    def __init__(self, envs: EnvFactory, seeds: Sequence[int]) -> None:
        task, game, frames = envs.task, envs.task.atari, envs.task.frames
        assert game and frames
        super().__init__(len(seeds), task.observations, task.actions, envs.episode_limit)
        self._own_limit = None if envs.max_length else task.time_limit
        if (envs.max_length or 0) * game.skip[1] > game.max_frames >= _USUAL_MAX_FRAMES:
            game = replace(game, max_frames=0)  # --max-episode-length is longer, and replaces it
        self._game, self.forgets_each_life = game, game.forgets
        self.steps_per_second = FRAMES_PER_SECOND / (sum(game.skip) / 2)
        self._format = frames
        self._frames = np.zeros((self.size, frames.height, frames.width, frames.channels), np.uint8)
        self._random = [np.random.default_rng(seed) for seed in seeds]
        self._chosen_noops: dict[int, int] = {}  # by env, for its next episode only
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
        """Reset these emulators, play the no-op frames and fill `_frames`. Returns their lives."""

    @abc.abstractmethod
    def _advance(self, index: np.ndarray, actions: np.ndarray, repeats: list[int]) -> Outcome:
        """Repeat each action for its number of frames, and fill `_frames`."""

    def seed(self, seeds: Sequence[int]) -> None:
        """Choose the no-op frames of the next resets. Sticky actions stay random.

        Consecutive seeds spread over the range and over the phases of the frame skip, and repeat
        no start until all are used. A policy can lose every game in one phase, or from the short
        starts alone, which a few random starts could miss.
        """
        if starts := self._game.noop_max:
            stride = next(x for x in itertools.count(7, 2) if math.gcd(x, starts) == 1)
            self._chosen_noops = {i: stride * seed % starts + 1 for i, seed in enumerate(seeds)}

    def _draw_noops(self, i: int) -> int:
        """The number of no-op frames that start an episode in env i. Random, unless seeded."""
        if i in self._chosen_noops:
            return self._chosen_noops.pop(i)
        noop_max = self._game.noop_max
        return noop_max and int(self._random[i].integers(1, noop_max + 1))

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
            at_limit = self._lengths[index] + 1 >= self._own_limit
            outcome = outcome._replace(truncated=at_limit | outcome.truncated)
        if len(index) == self.size:
            push(stacks, self._frames)
        else:
            for i in index:
                push(stacks[i], self._frames[i])
        return outcome
