"""Scoring a heuristic or random actions, by the same code and on the same episodes as a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from a3c import references
from a3c.config.learning import NetworkSettings
from a3c.config.settings import FileSettings
from a3c.envs.backends.single import GymnasiumBatch
from a3c.envs.batch import EnvBatch
from a3c.envs.factory import Backend, EnvFactory
from a3c.envs.lookup import EnvSource
from a3c.envs.spaces.observations import MASK, PLAIN
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.experience.games.players import FunctionPlayer, RandomPlayer
from a3c.experience.heuristics import Heuristic, action_row, with_options
from a3c.policy.distributions import Categorical
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors
from a3c.runtime.game_match import GameMatch
from a3c.runtime.scoring import Match


class RandomPolicy(Network):
    """Uniformly random legal actions. Continuous ones without bounds span a range of 2."""

    def __init__(self, task: Task) -> None:
        super().__init__(task, NetworkSettings())
        self._codec = task.actions

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        sizes, count = self._codec.sizes, len(state)
        parts = [2 * torch.rand(count, self._codec.continuous_width) - 1]
        if self._codec.picks_entity:
            sizes = [observation[MASK].shape[1]]
        if sizes:
            uniform = Categorical(torch.zeros(count, sum(sizes)), sizes, observation.get(MASK))
            parts.insert(0, uniform.sample())
        return torch.cat(parts, 1).to(getattr(torch, self._codec.dtype)), state


def find_baseline(name: Any) -> Heuristic:
    """Return the function that `module:function` names, or `RandomPolicy` for "random"."""
    if callable(name):
        return name  # type: ignore[no-any-return]
    return RandomPolicy if name == "random" else references.find(str(name), "policy")


def is_baseline(model: Any) -> bool:
    """Whether it is a function, "random" or `module:function`, and no model has that name."""
    if not (isinstance(model, str) and re.fullmatch(r"random|[\w.]+:[\w.]+", model)):
        return callable(model)
    return not (Path(model).exists() or Path(FileSettings().save_model_dir, model).exists())


def as_factory(env: Any) -> Any:
    """Turn an instance of an env into a factory that lends it. Anything else stays as it is."""
    return (lambda: _Borrowed(env)) if isinstance(env, gymnasium.Env) else env


class _Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """Leave the caller's env open."""


@dataclass(frozen=True)
class BaselineMatch(Match):
    """A match in which a baseline plays. The checkpoint gives only its settings."""

    baseline: Heuristic = RandomPolicy

    @classmethod
    def of(cls, match: Match, baseline: Heuristic) -> Match:
        if isinstance(match, GameMatch):
            if baseline is RandomPolicy:
                return replace(match, baseline=RandomPlayer)
            return replace(match, baseline=partial(FunctionPlayer, baseline), has_function=True)
        envs = match.envs
        if baseline is not RandomPolicy:
            if not (envs.backend.is_original or envs.task.atari):
                raise BadInput("a function needs the env's own observations; drop --backend")
            envs = replace(envs, backend=_Remembering(envs.backend))
        return cls(match.checkpoint, envs, match.paper_rules, match.record, baseline)

    @property
    def is_scarce(self) -> bool:
        """One env at a time, so that a function may keep state from step to step."""
        return True

    def network(self) -> Network:
        if isinstance(self.envs.backend, _Remembering):
            return _FunctionPolicy(self.baseline, self.envs.task, self.envs.backend)
        return RandomPolicy(self.envs.task)


class _Remembering(Backend):
    """Another back end, whose latest batch a function can look into."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def suits(self, source: EnvSource) -> bool:
        return False

    def make(self, envs: EnvFactory, seeds: Sequence[int], render: bool) -> EnvBatch:
        self.batch = self._backend.make(envs, seeds, render)
        return self.batch

    def __reduce__(self) -> tuple[Any, ...]:
        return _Remembering, (self._backend,)  # a batch stays in its own process


class _FunctionPolicy(Network):
    """Asks a function for each action. In place of a recurrent state it has each env's index."""

    def __init__(self, function: Heuristic, task: Task, backend: _Remembering) -> None:
        super().__init__(task, NetworkSettings())
        self._function, self._codec, self._backend = with_options(function), task.actions, backend

    def initial_state(self, batch: int) -> Tensor:
        return torch.arange(batch)

    def forget(self, state: Tensor, ended: Tensor) -> Tensor:
        return state

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(np.array([self._choose(i) for i in state.tolist()])), state

    def _choose(self, i: int) -> np.ndarray:
        """Return env i's action in a network's units, [width]."""
        batch, codec = self._backend.batch, self._codec
        mask = batch.observation[MASK][i].copy() if MASK in batch.observation else None
        if mask is not None and codec.picks_entity:
            mask = codec.entity_mask(mask)
        if isinstance(batch, GymnasiumBatch):
            seen, info = batch.latest[i]
            action = self._function(seen, mask=mask, info=info, env=batch.envs[0].unwrapped)
        else:  # Atari
            action = self._function(
                batch.observation[PLAIN][i].copy(), mask=None, info={}, env=None
            )
        return action_row(action, codec)
