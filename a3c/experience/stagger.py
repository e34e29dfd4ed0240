"""Spreading a worker's envs over the stages of an episode, if all its episodes are equally long."""

from collections.abc import Sequence

import numpy as np

from a3c.envs.batch import Episode


class Stagger:
    """Decides which envs are reset early. Each is reset once, in its second episode.

    Envs that start together and run out of time together stay in step for ever. Every rollout
    then shows one stage of the episode, and the critic forgets the values of all the others.
    """

    def __init__(self, envs: int, rollout_length: int) -> None:
        self._envs, self._rollout_length = envs, rollout_length
        self._steps_left: np.ndarray | None = None  # until each env's reset

    def after_rollout(self, episodes: Sequence[Episode]) -> np.ndarray:
        """Take the episodes that ended in a rollout, and return the envs to reset now."""
        if self._steps_left is None:
            length = max((episode.length for episode in episodes), default=0)
            are_in_step = sum(x.length == length for x in episodes) > max(self._envs / 2, 1)
            if are_in_step and length > 2 * self._rollout_length:
                self._steps_left = np.arange(self._envs) * length / self._envs
            return np.zeros(0, int)
        self._steps_left -= self._rollout_length
        return np.flatnonzero((-self._rollout_length < self._steps_left) & (self._steps_left <= 0))
