"""Hindsight replay (Andrychowicz et al. 2017): a buffer that swaps in goals that were reached."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from a3c.config.learning import ReplaySettings
from a3c.envs.lookup import Env
from a3c.envs.task import Task
from a3c.experience.goals import Goals
from a3c.experience.replay import Batch, Replay, column

_MIN_MOVEMENT = 0.05  # of the distance to the desired goal
_BATCHES_PER_CHECK = 50


class HindsightReplay(Replay):
    def __init__(
        self,
        task: Task,
        settings: ReplaySettings,
        capacity: int,
        seed: int,
        env: Callable[[], Env],
        clip_rewards: bool,
    ) -> None:
        super().__init__(task, settings, capacity, seed)
        self._strategy, self._ratio = settings.her, settings.her_ratio
        self._static_weight = settings.her_idle_weight
        self._find_goals = lambda: Goals(task, env(), clip_rewards)
        self._batches = 0

    @cached_property
    def _goals(self) -> Goals:
        """Built on first use, because the worker opens its envs after its buffer."""
        return self._find_goals()

    def draw(self, count: int) -> np.ndarray:
        """Draw rows, with fewer of those after which the achieved goal stays put.

        Such steps teach little, and early in training nearly all steps are of that kind.
        """
        if self._static_weight == 1:
            return super().draw(count)
        numbers = np.zeros(0, np.int64)
        while len(numbers) < count:
            drawn = super().draw(2 * count)
            kept = self._moves_later(drawn) | (self.random.random(len(drawn)) < self._static_weight)
            numbers = np.concatenate([numbers, drawn[kept]])
        return numbers[:count]

    def _moves_later(self, numbers: np.ndarray) -> np.ndarray:
        achieved = self.read(column("achieved_goal"), numbers)
        last = self.read(column("achieved_goal"), numbers + self.read("remaining", numbers))
        way = np.abs(self.read(column("desired_goal"), numbers) - achieved).max(1)
        return np.asarray(np.abs(last - achieved).max(1) > _MIN_MOVEMENT * way)

    def batch(self, numbers: np.ndarray) -> Batch:
        batch = super().batch(numbers)
        if self._batches % _BATCHES_PER_CHECK == 0:
            infos = self.read("infos", numbers)
            self._goals.check(batch.observations, batch.next_observations, infos, batch.rewards)
        self._batches += 1
        chosen = (self.random.random(len(numbers)) < self._ratio).nonzero()[0]
        if not len(chosen):
            return batch
        numbers = numbers[chosen]
        goals = self.read(column("achieved_goal"), self._goal_rows(numbers))
        for observation in (batch.observations, batch.next_observations):
            observation["desired_goal"][chosen] = goals

        reached = batch.next_observations["achieved_goal"][chosen]
        arguments = reached, goals, self.read("infos", numbers)
        batch.rewards[chosen] = self._goals.rewards(*arguments)
        if (terminated := self._goals.terminated(*arguments)) is not None:
            batch.discounts[chosen] = self.gamma * (1 - terminated)
        return batch

    def _goal_rows(self, numbers: np.ndarray) -> np.ndarray:
        """For each step, the row of the same episode whose achieved goal becomes its new goal."""
        last = numbers + self.read("remaining", numbers)
        if self._strategy == "final":
            return np.asarray(last)
        first = numbers + 1
        if self._strategy == "episode":
            # The ring may have overwritten the episode's start.
            first = np.maximum(first - self.read("elapsed", numbers), self.oldest)
        return np.asarray(self.random.integers(first, last + 1))
