"""A worker's replay buffer: a ring of rows that holds each observation once.

Each env's steps enter in segments: a run of rows that follow one another in one episode,
closed by a row with only the observation that came next. A row's successor is therefore the
next row, and `remaining` tells how far its segment goes on. Of stacked frames a row holds
only the newest, and a segment opens with the older frames of its first stack.
"""

from typing import NamedTuple

import cv2
import numpy as np

from a3c.config.settings import Settings
from a3c.envs.spaces import Observation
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


def _fields(task: Task, rows: int) -> Fields:
    parts = dict(task.observations.parts)
    if task.frames:
        parts["image0"] = (task.frames.height, task.frames.width, 1), "uint8"
    return {
        **{name: ((rows, *shape), dtype) for name, (shape, dtype) in parts.items()},
        "actions": ((rows, task.actions.width), task.actions.dtype),
        "rewards": ((rows,), "float32"),
        "terminated": ((rows,), "bool"),
        "remaining": ((rows,), "int32"),  # steps to the segment's end; 0 where there is no step
        "elapsed": ((rows,), "int32"),  # steps since its start
    }


def replay_bytes(task: Task, settings: Settings) -> int:
    """Of all workers' buffers together, when full."""
    infos = _INFO_BYTES * settings.replay_size if settings.her else 0
    return size_of(_fields(task, settings.replay_size)) + infos


class Replay:
    def __init__(self, task: Task, settings: Settings, capacity: int, seed: int) -> None:
        self.capacity = capacity
        self.rows: Rows = {k: np.zeros(*field) for k, field in _fields(task, capacity).items()}
        if settings.her:
            self.rows["infos"] = np.full(capacity, None, object)
        self.written = 0  # rows ever; row number n lies at n % capacity
        self.random = np.random.default_rng(seed)
        self._parts = list(task.observations.parts)
        self._stack = task.frames.stack if task.frames else 1
        self._gamma, self._n_step = settings.gamma, settings.n_step
        # Hindsight needs whole episodes. Otherwise longer segments only save repeated frames.
        self._segment_length = np.inf if settings.her else 64 * self._stack
        self._pending: dict[int, list[Rows]] = {}
        self._pending_steps: dict[int, int] = {}
        self._latest: Observation = {}

    @property
    def oldest(self) -> int:
        """The first row whose observation is whole."""
        return max(self.written - self.capacity, 0) + self._stack - 1

    @property
    def ready(self) -> bool:
        """Whether there is a step to sample: a segment's last lies just before its closing row."""
        return self.written - 2 >= self.oldest

    def add(self, rollout: Rollout) -> None:
        self._latest = {name: x[-1].copy() for name, x in rollout.observations.items()}
        for env in range(rollout.envs):
            start = 0
            for t in rollout.ended[:, env].nonzero()[0].tolist():
                self._extend(env, rollout, start, t + 1)
                self._close(env, rollout.finals[t, env])
                start = t + 1
            if start < rollout.length:
                self._extend(env, rollout, start, rollout.length)
                if self._pending_steps[env] >= self._segment_length:
                    self._close(env, {name: x[env] for name, x in self._latest.items()})

    def _extend(self, env: int, rollout: Rollout, start: int, stop: int) -> None:
        rows = {name: x[start:stop, env] for name, x in rollout.observations.items()}
        if self._stack > 1:
            stacks = rows["image0"]
            rows["image0"] = stacks[..., -1:]
            if env not in self._pending:
                older = stacks[0, ..., :-1].transpose(2, 0, 1)[..., None]
                rows["image0"] = np.concatenate([older, rows["image0"]])
        for name in ("actions", "rewards", "terminated"):
            rows[name] = getattr(rollout, name)[start:stop, env]
        if "infos" in self.rows:
            infos = [step[env] if step else {} for step in rollout.infos[start:stop]]
            rows["infos"] = np.array(infos, object)
        self._pending.setdefault(env, []).append({name: x.copy() for name, x in rows.items()})
        self._pending_steps[env] = self._pending_steps.get(env, 0) + stop - start

    def _close(self, env: int, last: Observation) -> None:
        pieces, steps = self._pending.pop(env), self._pending_steps.pop(env)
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
        """Rows that end with the close of a segment."""
        count = min(len(rows["remaining"]), self.capacity)
        places = np.arange(self.written, self.written + count) % self.capacity
        for name, x in rows.items():
            self.rows[name][places] = x[len(x) - count :]
        self.written += count

    def export(self) -> Rows:
        """Every row, oldest first. Episodes still under way are closed where they stand."""
        for env in list(self._pending):
            self._close(env, {name: x[env] for name, x in self._latest.items()})
        if self.written <= self.capacity:
            return {name: x[: self.written] for name, x in self.rows.items()}
        return {name: np.roll(x, -self.written % self.capacity, 0) for name, x in self.rows.items()}

    def draw(self, count: int) -> np.ndarray:
        """Numbers of rows that hold a step, uniformly."""
        numbers = np.zeros(0, np.int64)
        while len(numbers) < count:
            drawn = self.random.integers(self.oldest, self.written, 2 * count)
            numbers = np.concatenate([numbers, drawn[self.read("remaining", drawn) > 0]])
        return numbers[:count]

    def read(self, name: str, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.rows[name].take(numbers % self.capacity, axis=0))

    def observations(self, numbers: np.ndarray) -> Observation:
        if self._stack == 1:
            return {name: self.read(name, numbers) for name in self._parts}
        frames = [self.read("image0", numbers - age) for age in reversed(range(self._stack))]
        _, height, width, _ = frames[0].shape
        stacks = cv2.merge([x.reshape(-1, width) for x in frames])  # faster than NumPy's stack
        return {"image0": stacks.reshape(-1, height, width, self._stack)}

    def batch(self, numbers: np.ndarray) -> Batch:
        ahead = np.minimum(self.read("remaining", numbers), self._n_step)
        rewards, discounts = np.zeros(len(numbers), np.float32), np.ones(len(numbers), np.float32)
        for k in range(self._n_step):
            inside = k < ahead
            rewards += inside * discounts * self.read("rewards", numbers + k)
            discounts *= np.where(inside, self._gamma * ~self.read("terminated", numbers + k), 1)
        return Batch(
            self.observations(numbers),
            self.read("actions", numbers),
            rewards,
            discounts,
            self.observations(numbers + ahead),
        )

    def sample(self, count: int) -> Batch:
        return self.batch(self.draw(count))
