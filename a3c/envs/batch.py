"""The contract of every back end, and the one definition of an episode's end.

A finished env is reset within the same step, so no caller ever sees a reset step: the
step's reward and flags belong to the old episode, `observation` to the new one, and the
old episode's last observation is in `Step.final_observations`. The one exception is a vector
env that cannot be reset in part. Its reset steps are marked in `Step.idle`.
"""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from a3c.envs.metrics import Metrics, read_metrics, read_success
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.observations import Observation, ObservationCodec

Info = dict[str, Any]


class Episode(NamedTuple):
    """A whole game, with its raw score."""

    score: float
    length: int
    success: bool | None
    cut_short: bool  # by the trainer's length limit, not the env's own rules
    metrics: Metrics = {}  # noqa: RUF012
    recording: dict[str, np.ndarray] | None = None  # of each step, if that was asked for
    forfeited: bool = False  # a test game that stalled


class Outcome(NamedTuple):
    """What a back end reports for the envs that it stepped, in their order."""

    rewards: Sequence[float] | np.ndarray
    terminated: Sequence[bool] | np.ndarray
    truncated: Sequence[bool] | np.ndarray
    lives: Sequence[int] | np.ndarray | None = None
    infos: Sequence[Info] | None = None


@dataclass
class Step:
    """One step of the batch. Envs that were left out have reward 0 and no flags."""

    rewards: np.ndarray  # raw
    terminated: np.ndarray
    truncated: np.ndarray  # never together with terminated
    life_lost: np.ndarray
    infos: Sequence[Info] | None
    final_observations: dict[int, Observation]
    episodes: dict[int, Episode]
    faults: list[str]  # one for each env that returned NaN or infinity
    idle: np.ndarray | None = None  # envs that did nothing but reset


class EnvBatch(abc.ABC):
    forgets_each_life = False  # a player's recurrent state is cleared at a lost life too

    def __init__(
        self, size: int, observations: ObservationCodec, actions: ActionCodec, max_length: int
    ) -> None:
        self.size = size
        self.observation_codec = observations
        self.action_codec = actions
        self.observation = observations.empty(size)  # overwritten by each step
        self._max_length = max_length
        self._everyone = np.arange(size)
        self._scores = np.zeros(size)
        self._lengths = np.zeros(size, np.int64)
        self._lives = np.zeros(size, np.int64)
        self._float_keys = [name for name, x in self.observation.items() if x.dtype.kind == "f"]
        self._faults: list[str] = []

    @abc.abstractmethod
    def _reset(self, index: np.ndarray) -> Sequence[int] | np.ndarray | None:
        """Start new games, write their observations, and return their lives if known."""

    @abc.abstractmethod
    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        """Apply the env's own actions and write the observations. Never resets."""

    @abc.abstractmethod
    def render(self) -> np.ndarray:
        """The first env as an RGB picture."""

    @abc.abstractmethod
    def close(self) -> None: ...

    @property
    @abc.abstractmethod
    def steps_per_second(self) -> float:
        """The speed at which a person would watch the game."""

    def reset(self, index: np.ndarray | None = None) -> None:
        index = self._everyone if index is None else index
        lives = self._reset(index)
        self._lives[index] = 0 if lives is None else lives
        self._scores[index] = self._lengths[index] = 0
        for name in self._float_keys:
            if rows := _non_finite_rows(self.observation[name]):
                self._faults += ["non-finite observation from reset()"] * len(rows)
                np.nan_to_num(self.observation[name], copy=False, posinf=0, neginf=0)

    def step(self, actions: np.ndarray, index: np.ndarray | None = None) -> Step:
        """Step every env, or those in `index`, with one row of `actions` for each."""
        index = self._everyone if index is None else index
        before = {name: self.observation[name].copy() for name in self._float_keys}
        outcome = self._step(index, self.action_codec.decode(actions))

        rewards = np.zeros(self.size)
        terminated, truncated, life_lost = np.zeros((3, self.size), bool)
        rewards[index] = outcome.rewards
        terminated[index] = outcome.terminated
        truncated[index] = outcome.truncated
        if outcome.lives is not None:
            life_lost[index] = np.less(outcome.lives, self._lives[index])
            self._lives[index] = outcome.lives
        faulty = self._cancel_non_finite(rewards, before)
        if faulty:
            terminated[faulty], truncated[faulty] = False, True
        self._scores += rewards
        self._lengths[index] += 1
        ended_itself = terminated | truncated
        truncated = (truncated | (self._lengths >= self._max_length)) & ~terminated

        final_observations, episodes = {}, {}
        ended = (terminated | truncated).nonzero()[0]
        for i in ended.tolist():
            final_observations[i] = {name: x[i].copy() for name, x in self.observation.items()}
            info = outcome.infos[int(index.searchsorted(i))] if outcome.infos else {}
            episodes[i] = Episode(
                float(self._scores[i]),
                int(self._lengths[i]),
                read_success(info),
                i in faulty or not ended_itself[i],
                read_metrics(info),
            )
        if len(ended):
            self.reset(ended)
        faults, self._faults = self._faults, []
        return Step(
            rewards,
            terminated,
            truncated,
            life_lost,
            outcome.infos,
            final_observations,
            episodes,
            faults,
        )

    def _cancel_non_finite(self, rewards: np.ndarray, before: Observation) -> list[int]:
        """Turn each step with a NaN or infinity into one that changed nothing."""
        causes = dict.fromkeys(_non_finite_rows(rewards), "non-finite reward")
        for name in before:
            rows = _non_finite_rows(self.observation[name])
            causes |= dict.fromkeys(rows, "non-finite observation")
        for i in causes:
            rewards[i] = 0
            for name, previous in before.items():
                self.observation[name][i] = previous[i]
        self._faults += causes.values()
        return list(causes)


def _non_finite_rows(array: np.ndarray) -> list[int]:
    # Also catches what float32 could not hold. NaN fails every comparison.
    if float(np.vdot(array, array)) < 3e38:  # one quick call settles the usual case
        return []
    return np.flatnonzero(~(np.abs(array) < 3e38).reshape(len(array), -1).all(axis=1)).tolist()
