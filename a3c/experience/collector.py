"""The one loop that steps training envs."""

import time
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from a3c.config.learning import RolloutSettings
from a3c.envs.batch import EnvBatch, Episode, Step
from a3c.envs.spaces.observations import Observation
from a3c.errors import BadInput, TrainingFailed
from a3c.experience.report import Report
from a3c.experience.rollout import Extra, Rollout
from a3c.experience.spikes import RewardSpikeClipper
from a3c.experience.stagger import Stagger
from a3c.policy.encoders import Activations
from a3c.policy.network import Network, as_tensors
from a3c.policy.normalizer import Tensors

# A step with NaN or infinity is dropped, which is harmless only if it is rare. The run stops once
# they exceed these rates by `_MAX_FAULTS`, and by one for each env, since all may fail at once.
_MAX_FAULTS = 10
_FAULTS_PER_EPISODE, _FAULTS_PER_STEP = 0.01, 1e-4


class Decision(NamedTuple):
    """One step's choice for a batch of envs, with what the rollout should keep of it."""

    actions: Tensor  # [envs, action width]
    state: Tensor  # recurrent, [envs, state_size]
    values: Tensor | None = None  # [envs]
    extras: Mapping[str, Tensor] = {}
    activations: Activations = {}  # noqa: RUF012  (results that the update can reuse)


class Actor(Protocol):
    @property
    def network(self) -> Network: ...

    @property
    def extras(self) -> Mapping[str, Extra]: ...

    @property
    def wants_new_episodes(self) -> bool: ...

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision: ...

    def value(self, observation: Tensors, state: Tensor) -> Tensor | None: ...


class Collector:
    """Fills rollouts. It owns the recurrent state, and applies the rules in `rules/rewards.py`."""

    def __init__(
        self,
        envs: EnvBatch,
        actor: Actor,
        settings: RolloutSettings,
        heartbeat: Callable[[], None],
        rules: Container[str],
    ) -> None:
        """`rules` are the names of those in force."""
        self._envs, self._actor, self._settings, self._heartbeat = envs, actor, settings, heartbeat
        self._device = actor.network.device
        self._state = actor.network.initial_state(envs.size)
        self._info_keys = [name for name, extra in actor.extras.items() if extra.from_info]
        self._excess_faults = 0.0
        self._spike_clipper = RewardSpikeClipper() if "reward-spike-clipping" in rules else None
        self._stagger = (
            Stagger(envs.size, settings.num_steps) if "staggered-episodes" in rules else None
        )
        envs.reset()

    @torch.no_grad()
    def collect(self, rollout: Rollout, steps: int, report: Report) -> int:
        """Fill the rollout, and return how many episodes ended. `steps` is the run's count."""
        started = time.perf_counter()
        episodes, in_envs = self._fill(rollout, steps, report)
        total = rollout.rewards.sum(dtype=np.float64, where=rollout.valid)
        report.add_metrics({"reward_per_step": total / max(np.count_nonzero(rollout.valid), 1)})
        if self._settings.clip_rewards:
            rollout.rewards.clip(-1, 1, out=rollout.rewards)
        elif self._spike_clipper:
            if self._spike_clipper.clip(rollout.rewards):
                report.faults["spike in a reward"] += 1
            report.largest_reward = self._spike_clipper.largest
        np.copyto(rollout.rewards, rollout.values[:-1], where=~rollout.valid)
        report.add_episodes(episodes)
        if self._stagger and len(early := self._stagger.after_rollout(episodes)):
            self._reset_early(early)
        if self._envs.mostly_waits:
            report.warnings.append(
                "The envs spend most of each step waiting. If their instances share no connection "
                f"or other state, --env-threads {self._envs.size} steps them side by side."
            )
        report.add_time("env", in_envs)
        report.add_time("acting", time.perf_counter() - started - in_envs)
        return len(episodes)

    def _fill(self, rollout: Rollout, steps: int, report: Report) -> tuple[list[Episode], float]:
        """Step the envs. Returns the episodes that ended, and the seconds spent in the envs."""
        if self._actor.wants_new_episodes:
            self._envs.reset()
            self._state = torch.zeros_like(self._state)
        rollout.state[:] = self._state.cpu().numpy()
        rollout.infos, rollout.valid[:], rollout.episode_lengths[:] = [], True, 0
        episodes, in_envs = list[Episode](), 0.0
        for t in range(rollout.length):
            decision = self._actor.explore(self._observe(rollout, t), self._state, steps)
            self._record_decision(rollout, t, decision)

            before = time.perf_counter()
            step = self._envs.step(rollout.actions[t])
            in_envs += time.perf_counter() - before
            self._record_step(rollout, t, step)
            self._count_faults(step, report)
            episodes += step.episodes.values()
            self._heartbeat()

        self._observe(rollout, rollout.length)
        lacks_values = decision.values is None and not self._actor.network.state_size
        self._record_values(rollout, 0 if lacks_values else rollout.length)
        return episodes, in_envs

    def _reset_early(self, index: np.ndarray) -> None:
        self._envs.reset(index)
        self._state = self._state.index_fill(0, torch.from_numpy(index).to(self._device), 0)

    def _observe(self, rollout: Rollout, t: int) -> Tensors:
        for key, batch in self._envs.observation.items():
            rollout.observations[key][t] = batch
        return self._as_inputs(self._envs.observation)

    def _as_inputs(self, observation: Observation) -> Tensors:
        return as_tensors(self._envs.observation_codec.trim(observation), self._device)

    def _record_values(self, rollout: Rollout, start: int) -> None:
        """Compute the values from step `start` to the rollout's end, in one batch."""
        rows = {key: x[start:].reshape(-1, *x.shape[2:]) for key, x in rollout.observations.items()}
        state = self._state if start else self._state.new_empty(rollout.values.size, 0)
        if (values := self._actor.value(self._as_inputs(rows), state)) is not None:
            rollout.values[start:] = values.view(-1, rollout.envs).cpu().numpy()

    def _record_decision(self, rollout: Rollout, t: int, decision: Decision) -> None:
        self._state = decision.state
        rollout.actions[t] = decision.actions.cpu().numpy()
        if decision.values is not None:
            rollout.values[t] = decision.values.cpu().numpy()
        for name, extra in decision.extras.items():
            rollout.extras[name][t] = extra.cpu().numpy()
        for name, layers in decision.activations.items():
            if name not in rollout.activations:  # cat keeps each layer's layout in memory
                rollout.activations[name] = [torch.cat([x] * rollout.length) for x in layers]
            for rows, x in zip(rollout.activations[name], layers, strict=True):
                rows[t * rollout.envs : (t + 1) * rollout.envs] = x

    def _record_step(self, rollout: Rollout, t: int, step: Step) -> None:
        over, network = step.terminated, self._actor.network
        if step.idle is not None:
            rollout.valid[t], over = ~step.idle, over | step.idle
        if self._envs.forgets_each_life:
            over = over | step.life_lost
        normalized = step.normalized_rewards
        rollout.rewards[t] = step.rewards if normalized is None else normalized
        rollout.ended[t] = over | step.truncated
        rollout.terminated[t] = over | step.life_lost if self._settings.episodic_life else over
        rollout.truncated[t] = step.truncated
        for env, episode in step.episodes.items():
            rollout.episode_lengths[t, env] = episode.length
        rollout.infos.append(step.infos)
        for name in self._info_keys:
            _record_info(rollout.extras[name][t], name, step)
        if not step.final_observations and over is step.terminated:
            return
        for env, final in step.final_observations.items():
            for key, x in final.items():
                rollout.finals[key][t, env] = x
        if cut := step.truncated.nonzero()[0].tolist():
            finals = {key: x[t, cut] for key, x in rollout.finals.items()}
            values = self._actor.value(self._as_inputs(finals), self._state[cut])
            if values is not None:
                rollout.final_values[t, cut] = values.cpu().numpy()
        if network.state_size:
            ended = torch.from_numpy(rollout.ended[t]).to(self._device)
            self._state = network.forget(self._state, ended)

    def _count_faults(self, step: Step, report: Report) -> None:
        allowed = _FAULTS_PER_EPISODE * len(step.episodes) + _FAULTS_PER_STEP * self._envs.size
        self._excess_faults = max(self._excess_faults - allowed, 0) + len(step.faults)
        if step.faults:
            report.faults.update(step.faults)
            if self._excess_faults > _MAX_FAULTS + self._envs.size:
                raise TrainingFailed(
                    f"the env keeps returning a {step.faults[0]} (NaN or infinity), and dropping "
                    "so many steps would change the task; look for a division by zero or an "
                    "unstable simulation in it"
                )


def _record_info(row: np.ndarray, name: str, step: Step) -> None:
    for env, info in enumerate(step.infos or ()):
        try:
            row[env] = info.get(name, 0)
        except (TypeError, ValueError):
            raise BadInput(
                f"the env's info[{name!r}] is not {row.dtype} of shape {row.shape[1:]}; correct "
                "it, or the algorithm's extras"
            ) from None
