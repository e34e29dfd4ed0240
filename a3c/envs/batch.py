"""`EnvBatch`, the interface of every back end, and the one definition of an episode's end.

A batch uses same-step autoreset. When an episode ends, the step's reward and flags belong to the
old episode, `EnvBatch.observation` already shows the new one, and the old episode's last
observation is in `Step.final_observations`. The one exception is a user's vector env that
cannot reset a single sub-env: the steps that it spends between episodes are marked in `Step.idle`.
"""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from a3c.envs.metrics import Metrics, read_metrics, read_success
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.observations import Observation, ObservationCodec
from a3c.errors import BadInput

Info = dict[str, Any]


class GameResult(NamedTuple):
    """How a game of several agents went for its home team, whose score is the episode's."""

    returns: dict[str, float]  # of that team's agents, by name
    home: int
    leads: tuple[float, ...]  # its score less that of each other team


class Duel(NamedTuple):
    """A test game against an earlier version of the policy."""

    result: GameResult
    version: int  # the step that the opponent is from
    is_best: bool  # the opponent is the run's best model so far


class Episode(NamedTuple):
    """A finished episode. On Atari it spans all lives."""

    score: float  # the sum of the raw rewards
    length: int
    success: bool | None  # None if the env does not report it
    cut_short: bool  # ended by the trainer (its length limit, or a NaN), not by the env
    metrics: Metrics = {}  # noqa: RUF012
    recording: dict[str, np.ndarray] | None = None  # every step, if a recording was requested
    forfeited: bool = False  # an Atari test episode that stalled
    game: GameResult | None = None  # in an env with several agents
    duel: Duel | None = None  # a further game that the tester played with this one


class Outcome(NamedTuple):
    """What a back end returns from a step: one entry for each env that it stepped, in order."""

    rewards: Sequence[float] | np.ndarray
    terminated: Sequence[bool] | np.ndarray
    truncated: Sequence[bool] | np.ndarray
    lives: Sequence[int] | np.ndarray | None = None
    infos: Sequence[Info] | None = None
    normalized_rewards: Sequence[float] | np.ndarray | None = None  # see `Step`


@dataclass
class Step:
    """One step of a batch. Arrays are [B]; an env that was not stepped has reward 0 and no flag."""

    rewards: np.ndarray  # raw: neither clipped nor normalised
    terminated: np.ndarray
    truncated: np.ndarray  # never true together with terminated
    life_lost: np.ndarray
    infos: Sequence[Info] | None  # of the envs that were stepped
    final_observations: dict[int, Observation]  # by env, for those whose episode ended
    episodes: dict[int, Episode]  # likewise
    faults: list[str]  # a description for each env that returned NaN or infinity
    normalized_rewards: np.ndarray | None = None  # to learn from, if the env has NormalizeReward
    idle: np.ndarray | None = None  # envs whose step belongs to no episode


class EnvBatch(abc.ABC):
    """B instances of one env. A back end implements `_reset`, `_step` and `close`.

    Attributes:
        observation: The current observations, [B, ...] for each key. Each step overwrites them.
        steps_per_second: The speed at which to show the env to a person.
        forgets_each_life: Whether a policy's recurrent state is also cleared at a lost life.
        mostly_waits: Whether the envs were seen to wait so much that threads would speed them up.
        auto_reset: Whether `step` resets an env whose episode ends. A vector env needs it.
    """

    steps_per_second = 30.0
    forgets_each_life = False
    mostly_waits = False
    auto_reset = True

    def __init__(
        self, size: int, observations: ObservationCodec, actions: ActionCodec, max_length: int
    ) -> None:
        self.size = size
        self.observation_codec = observations
        self.action_codec = actions
        self.observation = observations.empty(size)
        self._max_length = max_length
        self._all_envs = np.arange(size)
        self._scores = np.zeros(size)
        self._lengths = np.zeros(size, np.int64)
        self._lives = np.zeros(size, np.int64)
        self._float_keys = [name for name, x in self.observation.items() if x.dtype.kind == "f"]
        self._faults: list[str] = []

    @abc.abstractmethod
    def _reset(self, index: np.ndarray) -> Sequence[int] | np.ndarray | None:
        """Reset these envs and write their observations. Returns their lives, if they have any."""

    @abc.abstractmethod
    def _step(self, index: np.ndarray, actions: np.ndarray) -> Outcome:
        """Step these envs with actions in the env's format, and write their observations.

        It must not reset an env whose episode ends.
        """

    @abc.abstractmethod
    def close(self) -> None: ...

    def render(self) -> np.ndarray:
        """Draw the first env. Returns an RGB image, uint8 [height, width, 3]."""
        raise BadInput("this back end cannot render its envs; use --backend auto to watch")

    def visit(self, call: Callable[[Any], None]) -> None:  # noqa: B027
        """Call a function on each of the user's env objects, if the back end has any."""

    def seed(self, seeds: Sequence[int]) -> None:  # noqa: B027
        """Seed the next reset of the first `len(seeds)` envs."""

    def reset(self, index: np.ndarray | None = None) -> None:
        """Start a new episode in every env, or in the envs listed in `index`."""
        self._start_episodes(self._all_envs if index is None else index)

    def _start_episodes(self, index: np.ndarray) -> None:
        lives = self._reset(index)
        self._lives[index] = 0 if lives is None else lives
        self._scores[index] = self._lengths[index] = 0
        for name in self._float_keys:
            if rows := non_finite_rows(self.observation[name]):
                self._faults += ["non-finite observation from reset()"] * len(rows)
                np.nan_to_num(self.observation[name], copy=False, posinf=0, neginf=0)

    def step(self, actions: np.ndarray, index: np.ndarray | None = None) -> Step:
        """Step the envs, and reset those whose episode ends.

        Args:
            actions: In the network's format (see `ActionCodec`), [len(index), action width].
            index: The envs to step, in ascending order. By default, all of them.
        """
        index = self._all_envs if index is None else index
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
        normalized = None
        if outcome.normalized_rewards is not None:
            normalized = np.zeros(self.size)
            normalized[index] = outcome.normalized_rewards
            rewards[non_finite_rows(normalized)] = np.nan
        faulty = self._cancel_non_finite(rewards, before)
        if faulty:
            terminated[faulty], truncated[faulty] = False, True
            if normalized is not None:
                normalized[faulty] = 0
        self._scores += rewards
        self._lengths[index] += 1
        ended_itself = terminated | truncated
        truncated = (truncated | (self._lengths >= self._max_length)) & ~terminated

        finals, episodes = {}, {}
        ended = (terminated | truncated).nonzero()[0]
        for i in ended.tolist():
            finals[i] = {name: x[i].copy() for name, x in self.observation.items()}
            info = outcome.infos[int(index.searchsorted(i))] if outcome.infos else {}
            score, length = float(self._scores[i]), int(self._lengths[i])
            cut_short = i in faulty or not ended_itself[i]
            episodes[i] = Episode(score, length, read_success(info), cut_short, read_metrics(info))
        if len(ended) and self.auto_reset:
            self._start_episodes(ended)
        faults, self._faults = self._faults, []
        flags = terminated, truncated, life_lost
        return Step(rewards, *flags, outcome.infos, finals, episodes, faults, normalized)

    def _cancel_non_finite(self, rewards: np.ndarray, before: Observation) -> list[int]:
        """Give each env that returned NaN or infinity reward 0 and its previous observation.

        Returns:
            The envs that were changed.
        """
        causes = dict.fromkeys(non_finite_rows(rewards), "non-finite reward")
        for name in before:
            rows = non_finite_rows(self.observation[name])
            causes |= dict.fromkeys(rows, "non-finite observation")
        for i in causes:
            rewards[i] = 0
            for name, previous in before.items():
                self.observation[name][i] = previous[i]
        self._faults += causes.values()
        return list(causes)


def non_finite_rows(array: np.ndarray) -> list[int]:
    """The rows that hold NaN (which fails every comparison) or a number too large for float32."""
    if float(np.vdot(array, array)) < 3e38:  # one fast call covers the usual case
        return []
    return np.flatnonzero(~(np.abs(array) < 3e38).reshape(len(array), -1).all(axis=1)).tolist()
