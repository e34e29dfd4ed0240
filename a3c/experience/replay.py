"""A worker's replay buffer: a ring of rows that holds each observation once.

Each env's steps enter in segments: a run of rows that follow one another in one episode,
closed by a row with only the observation that came next. A row's successor is therefore the
next row, and `remaining` tells how far its segment goes on. Of stacked frames a row holds
only the newest, and a segment opens with the older frames of its first stack.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from a3c.config.learning import ReplaySettings
from a3c.envs.spaces.observations import PLAIN, Observation
from a3c.envs.spaces.sets import resized
from a3c.envs.task import Task
from a3c.experience.rollout import Rollout
from a3c.shared.memory import Fields, size_of

Rows = dict[str, np.ndarray]
_INFO_BYTES = 250  # a small dict, as most goal envs return


class Batch(NamedTuple):
    observations: Observation
    actions: np.ndarray
    rewards: np.ndarray  # discounted over up to n steps
    discounts: np.ndarray  # of the value at next_observations
    next_observations: Observation
    steps: np.ndarray  # what `rewards` would be if each step paid 1


@dataclass
class _Segment:
    """A segment that has not been closed and written yet."""

    pieces: list[Rows] = field(default_factory=list)
    steps: int = 0
    following: Observation = field(default_factory=dict)


def _fields(task: Task, rows: int) -> Fields:
    """A set starts with room for as many entities as the env showed at first, and grows."""
    leaves = task.observations.typical_arrays
    if task.frames:
        leaves[PLAIN] = (task.frames.height, task.frames.width, 1), "uint8"
    return {
        **{column(key): ((rows, *shape), dtype) for key, (shape, dtype) in leaves.items()},
        "actions": ((rows, task.actions.width), task.actions.dtype),
        "rewards": ((rows,), "float32"),
        "terminated": ((rows,), "bool"),
        "remaining": ((rows,), "int32"),  # steps to the segment's end; 0 where there is no step
        "elapsed": ((rows,), "int32"),  # steps since its start
    }


def column(key: str) -> str:
    """The name of the column that holds this part of the observation."""
    return f"observation.{key}"


_FRAMES = column(PLAIN)


def replay_bytes(task: Task, settings: ReplaySettings) -> int:
    """The memory that all workers' buffers need together, when they are full."""
    infos = _INFO_BYTES * settings.replay_size if settings.her else 0
    return size_of(_fields(task, settings.replay_size)) + infos


class Replay:
    def __init__(self, task: Task, settings: ReplaySettings, capacity: int, seed: int) -> None:
        self.capacity = capacity
        self.rows: Rows = {k: np.zeros(*layout) for k, layout in _fields(task, capacity).items()}
        if settings.her:
            self.rows["infos"] = np.full(capacity, None, object)
        self.written = 0  # rows ever; row number n lies at n % capacity
        self.random = np.random.default_rng(seed)
        self._codec = task.observations
        self._columns = {key: column(key) for key in task.observations.arrays}
        self._stack = task.frames.stack if task.frames else 1
        self.gamma, self._n_step = settings.gamma, settings.n_step
        # Hindsight needs whole episodes. Otherwise longer segments only save repeated frames.
        self._segment_length = np.inf if settings.her else 64 * self._stack
        self._open: dict[int, _Segment] = {}  # by the env's id

    @property
    def oldest(self) -> int:
        """The first row whose observation is whole."""
        return max(self.written - self.capacity, 0) + self._stack - 1

    @property
    def ready(self) -> bool:
        """Whether there is a step to sample: a segment's last lies just before its closing row."""
        return self.written - 2 >= self.oldest

    def add(self, rollout: Rollout) -> None:
        """Store the rollout's valid steps."""
        latest = {key: x[-1].copy() for key, x in rollout.observations.items()}
        for env, env_id in enumerate(rollout.env_ids.tolist()):
            start = 0
            for t in rollout.ended[:, env].nonzero()[0].tolist():
                final = {key: x[t, env] for key, x in rollout.finals.items()}
                if rollout.valid[t, env]:
                    self._extend(env_id, rollout, env, slice(start, t + 1), final)
                    self._close(env_id)
                start = t + 1
            if start < rollout.length:
                following = {key: x[env] for key, x in latest.items()}
                self._extend(env_id, rollout, env, slice(start, rollout.length), following)
                if self._open[env_id].steps >= self._segment_length:
                    self._close(env_id)

    def _extend(
        self, env_id: int, rollout: Rollout, env: int, steps: slice, following: Observation
    ) -> None:
        segment = self._open.setdefault(env_id, _Segment())
        rows = {self._columns[key]: x[steps, env] for key, x in rollout.observations.items()}
        if self._stack > 1:
            stacks = rows[_FRAMES]
            rows[_FRAMES] = stacks[..., -1:]
            if not segment.pieces:
                older = stacks[0, ..., :-1].transpose(2, 0, 1)[..., None]
                rows[_FRAMES] = np.concatenate([older, rows[_FRAMES]])
        for name in ("actions", "rewards", "terminated"):
            rows[name] = getattr(rollout, name)[steps, env]
        if "infos" in self.rows:
            infos = [step[env] if step else {} for step in rollout.infos[steps]]
            rows["infos"] = np.array(infos, object)
        segment.pieces.append({name: x.copy() for name, x in rows.items()})
        segment.steps += steps.stop - steps.start
        segment.following = following

    def _close(self, env_id: int) -> None:
        segment = self._open.pop(env_id)
        pieces, steps = segment.pieces, segment.steps
        last = {self._columns[key]: x for key, x in segment.following.items()}
        rows = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        rows |= {"remaining": np.arange(steps, 0, -1), "elapsed": np.arange(steps)}
        for name, x in rows.items():
            if name in last:
                rows[name] = np.concatenate([x, last[name][None, ..., -x.shape[-1] :]])
            else:
                rows[name] = np.zeros((self._stack + steps, *x.shape[1:]), x.dtype)
                rows[name][self._stack - 1 : -1] = x
        self.append(rows)

    def append(self, rows: Rows) -> None:
        """Write rows into the ring. They must end with the closing row of a segment."""
        count = min(len(rows["remaining"]), self.capacity)
        places = np.arange(self.written, self.written + count) % self.capacity
        if self._codec.sets:
            rows = rows | self._fitted_sets(rows)
        for name, x in rows.items():
            self.rows[name][places] = x[len(x) - count :]
        self.written += count

    def _fitted_sets(self, rows: Rows) -> Rows:
        """Return the rows' observations in the ring's shapes, which grow if a set needs it."""
        trimmed = self._codec.trim({key: rows[name] for key, name in self._columns.items()})
        fitted = {}
        for key, name in self._columns.items():
            old, length = self.rows[name], trimmed[key].shape[1]
            if length > old.shape[1]:  # the rows that were never written take no memory yet
                self.rows[name] = np.zeros((len(old), length, *old.shape[2:]), old.dtype)
                self.rows[name][: self.written, : old.shape[1]] = old[: self.written]
            fitted[name] = resized(trimmed[key], self.rows[name].shape[1], 1)
        return fitted

    def close_segments(self) -> None:
        """Write the episodes that are under way into the ring, as far as they have come."""
        for env_id in list(self._open):
            self._close(env_id)

    def export(self, first: int = 0) -> Rows:
        """A copy of the rows from number `first` on that the ring still holds, oldest first."""
        numbers = np.arange(max(first, self.written - self.capacity), self.written)
        return {name: self.read(name, numbers) for name in self.rows}

    def draw(self, count: int) -> np.ndarray:
        """Draw the numbers of `count` rows that hold a step, uniformly."""
        numbers = np.zeros(0, np.int64)
        while len(numbers) < count:
            drawn = self.random.integers(self.oldest, self.written, 2 * count)
            numbers = np.concatenate([numbers, drawn[self.read("remaining", drawn) > 0]])
        return numbers[:count]

    def read(self, name: str, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.rows[name].take(numbers % self.capacity, axis=0))

    def observations(self, numbers: np.ndarray) -> Observation:
        if self._stack == 1:
            columns = self._columns.items()
            return self._codec.trim({key: self.read(name, numbers) for key, name in columns})
        frames = [self.read(_FRAMES, numbers - age) for age in reversed(range(self._stack))]
        _, height, width, _ = frames[0].shape
        stacks = cv2.merge([x.reshape(-1, width) for x in frames])  # faster than NumPy's stack
        return {PLAIN: stacks.reshape(-1, height, width, self._stack)}

    def batch(self, numbers: np.ndarray) -> Batch:
        """The n-step transitions that start at these rows."""
        ahead = np.minimum(self.read("remaining", numbers), self._n_step)
        rewards, discounts = np.zeros(len(numbers), np.float32), np.ones(len(numbers), np.float32)
        steps = np.zeros(len(numbers))
        for k in range(self._n_step):
            inside = k < ahead
            steps += inside * discounts
            rewards += inside * discounts * self.read("rewards", numbers + k)
            discounts *= np.where(inside, self.gamma * ~self.read("terminated", numbers + k), 1)
        return Batch(
            self.observations(numbers),
            self.read("actions", numbers),
            rewards,
            discounts,
            self.observations(numbers + ahead),
            steps,
        )

    def sample(self, count: int) -> Batch:
        return self.batch(self.draw(count))
