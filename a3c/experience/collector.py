"""The one loop that steps training envs."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from a3c.config.settings import Settings
from a3c.envs.batch import EnvBatch, Episode, Step
from a3c.errors import TrainingFailed
from a3c.experience.report import Report
from a3c.experience.rollout import Rollout
from a3c.policy.network import Network, as_tensors
from a3c.policy.normalizer import Tensors

_FAULT_WINDOW = 2000  # steps
_MOST_FAULTS = 0.2 * _FAULT_WINDOW


class Decision(NamedTuple):
    actions: Tensor
    state: Tensor
    log_probs: Tensor | None = None
    values: Tensor | None = None


class Actor(Protocol):
    @property
    def network(self) -> Network: ...

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        """Training actions. `steps` is the run's count, for schedules."""

    def value(self, observation: Tensors, state: Tensor) -> Tensor | None:
        """What to bootstrap from, if the algorithm needs it in the rollout."""


class Collector:
    """Owns the recurrent state, and turns a game's raw signals into those that are learned from."""

    def __init__(
        self, envs: EnvBatch, actor: Actor, settings: Settings, beat: Callable[[], None]
    ) -> None:
        self._envs, self._actor, self._settings, self._beat = envs, actor, settings, beat
        self._device = actor.network.device
        self._state = actor.network.initial_state(envs.size)
        self._recent_steps = self._recent_faults = 0
        envs.reset()

    @torch.no_grad()
    def collect(self, rollout: Rollout, steps: int, report: Report) -> int:
        """Fill the rollout. Returns the number of games that ended."""
        started, in_envs = time.perf_counter(), 0.0
        rollout.state[:] = self._state.cpu().numpy()
        rollout.finals, rollout.infos = {}, []
        games: list[Episode] = []
        for t in range(rollout.length):
            decision = self._actor.explore(self._observe(rollout, t), self._state, steps)
            rollout.actions[t] = decision.actions.cpu().numpy()
            if decision.log_probs is not None and decision.values is not None:
                rollout.log_probs[t] = decision.log_probs.cpu().numpy()
                rollout.values[t] = decision.values.cpu().numpy()
            self._state = decision.state

            before = time.perf_counter()
            step = self._envs.step(rollout.actions[t])
            in_envs += time.perf_counter() - before
            self._record(rollout, t, step)
            self._count_faults(step.faults, report)
            games += step.episodes.values()
            self._beat()

        values = self._actor.value(self._observe(rollout, rollout.length), self._state)
        if values is not None:
            rollout.values[-1] = values.cpu().numpy()
        report.add_metrics({"reward_per_step": float(rollout.rewards.mean(dtype=np.float64))})
        if self._settings.clip_rewards:
            rollout.rewards.clip(-1, 1, out=rollout.rewards)
        report.add_games(games)
        report.add_time("env", in_envs)
        report.add_time("acting", time.perf_counter() - started - in_envs)
        return len(games)

    def _observe(self, rollout: Rollout, t: int) -> Tensors:
        for name, batch in self._envs.observation.items():
            rollout.observations[name][t] = batch
        return as_tensors(self._envs.observation, self._device)

    def _record(self, rollout: Rollout, t: int, step: Step) -> None:
        rollout.rewards[t] = step.rewards
        rollout.ended[t] = step.terminated | step.truncated
        rollout.terminated[t] = step.terminated | (step.life_lost & self._settings.episodic_life)
        rollout.truncated[t] = step.truncated
        if self._settings.her:
            rollout.infos.append(step.infos)
        if not step.finals:
            return
        rollout.finals |= {(t, i): final for i, final in step.finals.items()}
        if cut := step.truncated.nonzero()[0].tolist():
            finals = {k: np.stack([step.finals[i][k] for i in cut]) for k in rollout.observations}
            values = self._actor.value(as_tensors(finals, self._device), self._state[cut])
            if values is not None:
                rollout.final_values[t, cut] = values.cpu().numpy()
        if self._actor.network.state_size:
            ended = torch.from_numpy(rollout.ended[t]).to(self._device)
            self._state = self._actor.network.forget(self._state, ended)

    def _count_faults(self, faults: list[str], report: Report) -> None:
        self._recent_steps += self._envs.size
        if faults:
            report.faults.update(faults)
            self._recent_faults += len(faults)
            if self._recent_faults > max(_MOST_FAULTS, 3 * self._envs.size):
                raise TrainingFailed(
                    f"the env keeps returning a {faults[0]} (NaN or infinity, in "
                    f"{self._recent_faults} of the last {self._recent_steps} steps); look for a "
                    "division by zero or an unstable simulation in it"
                )
        if self._recent_steps >= max(_FAULT_WINDOW, 15 * self._envs.size):
            self._recent_steps = self._recent_faults = 0
