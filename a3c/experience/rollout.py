"""T steps of B envs, time-major, laid out in one buffer so that they can travel unpickled."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from a3c.envs.batch import Info
from a3c.envs.spaces.observations import Observation
from a3c.envs.task import Task
from a3c.shared.memory import Fields, carve


class Extra(NamedTuple):
    """Something that an algorithm wants recorded for each step of each env."""

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    from_info: bool = False  # the env's info[name], or 0; otherwise the algorithm gives it


def rollout_fields(
    task: Task, length: int, envs: int, state_size: int, extras: Mapping[str, Extra]
) -> Fields:
    steps, rows, leaves = (length, envs), (length + 1, envs), task.observations.arrays.items()
    return {
        **{f"observation.{key}": ((*rows, *shape), dtype) for key, (shape, dtype) in leaves},
        **{f"final.{key}": ((*steps, *shape), dtype) for key, (shape, dtype) in leaves},
        **{f"extra.{name}": ((*steps, *x.shape), x.dtype) for name, x in extras.items()},
        "actions": ((*steps, task.actions.width), task.actions.dtype),
        "values": (rows, "float32"),
        **dict.fromkeys(("rewards", "final_values"), (steps, "float32")),
        **dict.fromkeys(("terminated", "truncated", "ended", "idle"), (steps, "bool")),
        # A leading axis of one keeps the envs on axis 1 everywhere.
        "state": ((1, envs, state_size), "float32"),
        **dict.fromkeys(("version", "env_ids"), ((1, envs), "int64")),
    }


class Rollout:
    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        # T + 1 rows. After an episode's end the next row starts the next episode.
        self.observations: Observation = self._named("observation.")
        self.finals: Observation = self._named("final.")  # an episode's last, where it `ended`
        self.extras = self._named("extra.")
        self.actions = arrays["actions"]  # as sampled, before any clipping to the env's bounds
        self.values = arrays["values"]  # T + 1 rows
        self.final_values = arrays["final_values"]  # of the last observation, where truncated
        self.rewards = arrays["rewards"]  # to learn from, so perhaps clipped
        self.terminated = arrays["terminated"]  # nothing to bootstrap from; lost lives too
        self.truncated = arrays["truncated"]
        self.ended = arrays["ended"]  # the env was reset
        # A vector env spent this step on a reset. It is an episode of its own, with no TD error.
        self.idle = arrays["idle"]
        self.state = arrays["state"][0]  # recurrent, at the first row
        self.version = arrays["version"][0]  # of the weights that acted
        self.env_ids = arrays["env_ids"][0]  # tell a learner which columns continue which
        self.length, self.envs = self.rewards.shape
        # These two stay in the process that acted.
        self.infos: list[Sequence[Info] | None] = []
        self.activations: dict[str, list[Tensor]] = {}  # T * B rows each

    def _named(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): x for k, x in self._arrays.items() if k.startswith(prefix)}

    @classmethod
    def over(cls, fields: Fields, buffer: Any = None) -> "Rollout":
        return cls(carve(fields, buffer))

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """A copy, with the envs of all side by side."""
        names = rollouts[0]._arrays
        return cls({name: np.concatenate([r._arrays[name] for r in rollouts], 1) for name in names})
