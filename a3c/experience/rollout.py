"""A rollout: T steps of B envs, time-major, in one buffer that processes can share."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from a3c.envs.batch import Info
from a3c.envs.spaces.observations import Observation, ObservationCodec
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
        **dict.fromkeys(("terminated", "truncated", "ended", "valid"), (steps, "bool")),
        "episode_lengths": (steps, "int32"),
        # A leading axis of one keeps the envs on axis 1 everywhere.
        "state": ((1, envs, state_size), "float32"),
        **dict.fromkeys(("version", "env_ids"), ((1, envs), "int64")),
    }


class Rollout:
    """NumPy arrays of shape [T, B, ...], unless a comment says otherwise."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        # T + 1 rows. After an episode's end the next row starts the next episode.
        self.observations: Observation = self._named("observation.")
        self.finals: Observation = self._named("final.")  # the last observation, where `ended`
        self.extras = self._named("extra.")
        self.actions = arrays["actions"]  # as sampled, before any clipping to the env's bounds
        self.values = arrays["values"]  # T + 1 rows
        self.final_values = arrays["final_values"]  # of the last observation, where truncated
        self.rewards = arrays["rewards"]  # as they are learned from, so perhaps clipped
        self.terminated = arrays["terminated"]  # no bootstrap; also at a life under episodic-life
        self.truncated = arrays["truncated"]
        self.ended = arrays["ended"]  # the env was reset
        self.episode_lengths = arrays["episode_lengths"]  # where one ended, if known; otherwise 0
        # False for a row that is no real step, as when a vector env spent it on a reset. No loss,
        # statistic or buffer may use such a row. It is marked as terminated, and its TD error is 0.
        self.valid = arrays["valid"]
        self.state = arrays["state"][0]  # recurrent, before the first step, [B, state_size]
        self.version = arrays["version"][0]  # updates of the weights that acted, [B]
        self.env_ids = arrays["env_ids"][0]  # [B]; the same env has the same id in each rollout
        self.length, self.envs = self.rewards.shape
        # These two stay in the process that acted.
        self.infos: list[Sequence[Info] | None] = []
        self.activations: dict[str, list[Tensor]] = {}  # T * B rows each

    def _named(self, prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): x for k, x in self._arrays.items() if k.startswith(prefix)}

    def with_rewards(self, rewards: np.ndarray) -> "Rollout":
        """A rollout with other rewards, [T, B], that shares everything else with this one."""
        changed = copy.copy(self)
        changed.rewards = rewards
        return changed

    def trimmed(self, codec: ObservationCodec) -> "Rollout":
        """A rollout whose `observations` lack the padding that all of a set's steps have."""
        changed = copy.copy(self)
        changed.observations = codec.trim(self.observations)
        return changed

    def copy_steps(self, source: "Rollout") -> None:
        """Take over all of another rollout but its `version` and `env_ids`."""
        for name in self._arrays.keys() - {"version", "env_ids"}:
            self._arrays[name][:] = source._arrays[name]

    def observed(self, strides: Mapping[str, int] = {}) -> Observation:
        """The valid steps' observations as one flat batch, for statistics.

        Of a key that has a stride n, only every nth step is taken.
        """
        is_whole, batch = self.valid.all(), {}
        for key, x in self.observations.items():
            n = strides.get(key, 1)
            batch[key] = (
                x[1::n].reshape(-1, *x.shape[2:]) if is_whole else x[:-1:n][self.valid[::n]]
            )
        return batch

    @classmethod
    def over(cls, fields: Fields, buffer: Any = None) -> "Rollout":
        """A rollout whose arrays are views of `buffer`, or of new memory."""
        return cls(carve(fields, buffer))

    @classmethod
    def join(cls, rollouts: Sequence["Rollout"]) -> "Rollout":
        """A copy, with the envs of all side by side."""
        names = rollouts[0]._arrays
        return cls({name: np.concatenate([r._arrays[name] for r in rollouts], 1) for name in names})
