"""T steps of B envs, time-major, laid out in one buffer so that they can travel unpickled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from a3c.envs.batch import Info
from a3c.envs.spaces import Observation
from a3c.envs.task import Task
from a3c.shared.memory import Fields, carve, size_of

_OBSERVATION = "observation."


def rollout_fields(task: Task, length: int, envs: int, state_size: int) -> Fields:
    steps, rows = (length, envs), (length + 1, envs)
    parts = task.observations.parts
    return {
        **{_OBSERVATION + name: ((*rows, *shape), dtype) for name, (shape, dtype) in parts.items()},
        "actions": ((*steps, task.actions.width), task.actions.dtype),
        "values": (rows, "float32"),
        **dict.fromkeys(("log_probs", "rewards", "final_values"), (steps, "float32")),
        **dict.fromkeys(("terminated", "truncated", "ended"), (steps, "bool")),
        # A leading axis of one keeps the envs on axis 1 everywhere.
        "state": ((1, envs, state_size), "float32"),
        "version": ((1, envs), "int64"),
    }


class Rollout:
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        # T + 1 rows. After an episode's end the next row starts the next episode.
        self.observations: Observation = {
            name.removeprefix(_OBSERVATION): x
            for name, x in arrays.items()
            if name.startswith(_OBSERVATION)
        }
        self.actions = arrays["actions"]  # as sampled, before any clipping to the env's bounds
        self.log_probs = arrays["log_probs"]
        self.values = arrays["values"]  # T + 1 rows
        self.final_values = arrays["final_values"]  # of the last observation, where truncated
        self.rewards = arrays["rewards"]  # to learn from, so perhaps clipped
        self.terminated = arrays["terminated"]  # nothing to bootstrap from; lost lives too
        self.truncated = arrays["truncated"]
        self.ended = arrays["ended"]  # the env was reset
        self.state = arrays["state"][0]  # recurrent, at the first row
        self.version = arrays["version"][0]  # of the weights that acted
        self.length, self.envs = self.rewards.shape
        # Only replay reads these two, and they do not travel.
        self.finals: dict[tuple[int, int], Observation] = {}
        self.infos: list[Sequence[Info] | None] = []

    @classmethod
    def over(cls, fields: Fields, buffer: Any = None) -> "Rollout":
        return cls(carve(bytearray(size_of(fields)) if buffer is None else buffer, fields))

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """A copy, with the envs of all side by side."""
        names = rollouts[0]._arrays
        return cls({name: np.concatenate([r._arrays[name] for r in rollouts], 1) for name in names})
