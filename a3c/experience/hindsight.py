"""Hindsight replay (Andrychowicz et al. 2017): a buffer that swaps in goals that were reached."""

from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.config.settings import ReplaySettings
from a3c.envs.lookup import Env
from a3c.envs.spaces import Leaf
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.experience.replay import Batch, Replay, column

_MIN_MOVEMENT = 0.05  # of the way to the goal


class GoalFunction:
    """An env's compute_reward or compute_terminated, called on a batch if it can take one."""

    def __init__(self, function: Callable[[Any, Any, Any], Any]) -> None:
        self._function = function
        self._batched = True
        self._checks_left = 20

    def __call__(self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray) -> np.ndarray:
        together = self._together(achieved, desired, infos) if self._batched else None
        if together is not None and not self._checks_left:
            return together
        apart = np.array(list(map(self._function, achieved, desired, infos)), np.float32).ravel()
        # A function written for one goal may take a batch and still give wrong numbers.
        self._batched = together is not None and np.allclose(together, apart, atol=1e-6)
        self._checks_left = max(self._checks_left - 1, 0)
        return apart

    def _together(
        self, achieved: np.ndarray, desired: np.ndarray, infos: np.ndarray
    ) -> np.ndarray | None:
        try:
            results = np.asarray(self._function(achieved, desired, infos), np.float32)
        except Exception:
            return None
        return results if results.shape == (len(achieved),) else None


def goal_functions(env: Env) -> tuple[GoalFunction, GoalFunction | None]:
    if not env.has_wrapper_attr("compute_reward"):
        raise BadInput("--her needs the env's compute_reward(achieved, desired, info); add it")
    reward = GoalFunction(env.get_wrapper_attr("compute_reward"))
    if env.has_wrapper_attr("compute_terminated"):
        return reward, GoalFunction(env.get_wrapper_attr("compute_terminated"))
    return reward, None


class HindsightReplay(Replay):
    def __init__(
        self,
        task: Task,
        settings: ReplaySettings,
        capacity: int,
        seed: int,
        env: Env,
        clip_rewards: bool,
    ) -> None:
        super().__init__(task, settings, capacity, seed)
        self._strategy, self._ratio = settings.her, settings.her_ratio
        self._idle_weight = settings.her_idle_weight
        self._clip_rewards = clip_rewards
        self._reward, self._terminated = goal_functions(env)
        self._achieved = task.observations.leaf("achieved_goal")
        self._desired = task.observations.leaf("desired_goal")

    def draw(self, count: int) -> np.ndarray:
        """Steps after which nothing moves teach little, and early on they are nearly all."""
        if self._idle_weight == 1:
            return super().draw(count)
        numbers = np.zeros(0, np.int64)
        while len(numbers) < count:
            drawn = super().draw(2 * count)
            kept = self._moves_later(drawn) | (self.random.random(len(drawn)) < self._idle_weight)
            numbers = np.concatenate([numbers, drawn[kept]])
        return numbers[:count]

    def _moves_later(self, numbers: np.ndarray) -> np.ndarray:
        achieved = self.read(column("achieved_goal"), numbers)
        last = self.read(column("achieved_goal"), numbers + self.read("remaining", numbers))
        way = np.abs(self.read(column("desired_goal"), numbers) - achieved).max(1)
        return np.asarray(np.abs(last - achieved).max(1) > _MIN_MOVEMENT * way)

    def batch(self, numbers: np.ndarray) -> Batch:
        batch = super().batch(numbers)
        chosen = (self.random.random(len(numbers)) < self._ratio).nonzero()[0]
        if not len(chosen):
            return batch
        numbers = numbers[chosen]
        goals = self.read(column("achieved_goal"), self._goal_rows(numbers))
        for observation in (batch.observations, batch.next_observations):
            observation["desired_goal"][chosen] = goals

        reached = batch.next_observations["achieved_goal"][chosen]
        arguments = (
            _as_goals(reached, self._achieved),
            _as_goals(goals, self._desired),
            self.read("infos", numbers),
        )
        rewards = self._reward(*arguments)
        batch.rewards[chosen] = rewards.clip(-1, 1) if self._clip_rewards else rewards
        if self._terminated:
            batch.discounts[chosen] = self._gamma * (1 - self._terminated(*arguments))
        return batch

    def _goal_rows(self, numbers: np.ndarray) -> np.ndarray:
        """For each step, a row of its own episode that some step of it led to."""
        last = numbers + self.read("remaining", numbers)
        if self._strategy == "final":
            return np.asarray(last)
        first = numbers + 1
        if self._strategy == "episode":
            # The ring may have overwritten the episode's start.
            first = np.maximum(first - self.read("elapsed", numbers), self.oldest)
        return np.asarray(self.random.integers(first, last + 1))


def _as_goals(columns: np.ndarray, leaf: Leaf) -> np.ndarray:
    """Back from the network's encoding to the env's own."""
    space = leaf.description
    if space["kind"] == "discrete":
        one_hots = np.split(columns, np.cumsum(space["sizes"])[:-1], axis=1)
        columns = np.stack([x.argmax(1) for x in one_hots], 1) + space["start"]
    return columns.reshape(-1, *leaf.shape).astype(space["dtype"], copy=False)
