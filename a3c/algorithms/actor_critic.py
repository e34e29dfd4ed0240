"""A3C, PPO and IMPALA: one actor-critic with three settings.

A3C takes one gradient step on GAE's advantages. IMPALA takes one on V-trace's, because older
weights chose its actions. PPO takes several, in minibatches, with a clipped loss.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c import returns
from a3c.config.settings import Settings
from a3c.experience.collector import Decision
from a3c.experience.rollout import Rollout
from a3c.policy.actor_critic import ActorCritic
from a3c.policy.encoders import Cnn
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors
from a3c.policy.precision import training_precision
from a3c.shared.parameters import Parameters

_KL_PROBE_INTERVAL = 50


class Replayed(NamedTuple):
    """The current network's view of recorded steps, [steps * envs] each."""

    log_probs: Tensor
    entropy: Tensor
    values: Tensor  # standardised
    state: Tensor


class ActorCriticAlgorithm:
    def __init__(self, network: ActorCritic, settings: Settings) -> None:
        self.network = network
        self._settings = settings
        self._device = network.device
        self._rollouts = 0
        cnns = [module for module in network.modules() if isinstance(module, Cnn)]
        for cnn in cnns:
            cnn.precision = training_precision(settings, self._device)
        # Only A3C learns with the very weights that acted.
        self._tapes = [cnn.tape for cnn in cnns if settings.algo == "a3c"]

    @torch.inference_mode()
    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        for tape in self._tapes:
            tape.recording = True
        distribution, values, state = self.network.forward(observation, state)
        for tape in self._tapes:
            tape.recording = False
        actions = distribution.sample()
        values = self.network.value_statistics.restore(values)
        return Decision(actions, state, distribution.log_prob(actions), values)

    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.value(observation, state)

    def update(self, rollout: Rollout, params: Parameters, steps: int) -> dict[str, float]:
        self._rollouts += 1
        metrics: dict[str, float] = {}
        if not self.network.has_statistics:
            # Until the scales of inputs and returns are known, a gradient would be noise.
            targets, _ = self._gae(rollout, self._tensor(rollout.values))
        elif self._settings.algo == "ppo":
            targets, metrics = self._update_ppo(rollout, params)
        else:
            targets, metrics = self._update_once(rollout, params)
        for tape in self._tapes:
            tape.clear()
        self._share_statistics(rollout, targets, params)
        return metrics

    def _update_once(self, rollout: Rollout, params: Parameters) -> tuple[Tensor, dict[str, float]]:
        now = self.replay(rollout)
        log_ratios = now.log_probs.detach() - self._tensor(rollout.log_probs).flatten()
        if self._settings.algo == "impala":
            values = self._current_values(rollout, now)
            targets, advantages = self._vtrace(rollout, values, log_ratios)
        else:
            values = self._tensor(rollout.values)
            targets, advantages = self._gae(rollout, values)
        policy_loss = -(now.log_probs * self._standardise(advantages, params)).mean()
        metrics = self._descend(policy_loss, now, targets.flatten(), params)
        metrics["explained_variance"] = _explained_variance(values[:-1], targets)

        if self._settings.algo == "impala":
            metrics["policy_lag"] = params.version - float(rollout.version.mean())
            metrics["importance_ratio"] = float(log_ratios.exp().mean())
            metrics["importance_ratio_max"] = float(log_ratios.max().exp())
            metrics["kl"] = _kl(log_ratios)
        elif self._rollouts % _KL_PROBE_INTERVAL == 2:
            # A3C's own ratios are 1, so now and then it looks at how far the policy has moved.
            params.pull()
            with torch.no_grad():
                metrics["kl"] = _kl(self.replay(rollout).log_probs - now.log_probs)
        return targets, metrics

    def _update_ppo(self, rollout: Rollout, params: Parameters) -> tuple[Tensor, dict[str, float]]:
        values = self._tensor(rollout.values)
        targets, raw_advantages = self._gae(rollout, values)
        advantages = self._standardise(raw_advantages, params)
        old_log_probs = self._tensor(rollout.log_probs).flatten()
        clip = self._settings.clip_range
        history = []
        for rows in self._minibatches(rollout):
            params.pull()
            now = self.replay(rollout, rows)
            log_ratios = now.log_probs - old_log_probs[rows]
            # The cap keeps exp() finite when other workers have moved the policy far.
            ratios, gains = log_ratios.clamp(max=10).exp(), advantages[rows]
            policy_loss = -torch.min(
                ratios * gains, ratios.clamp(1 - clip, 1 + clip) * gains
            ).mean()
            metrics = self._descend(policy_loss, now, targets.flatten()[rows], params)
            metrics["kl"] = _kl(log_ratios.detach())
            metrics["clip_fraction"] = float(((ratios - 1).abs() > clip).float().mean())
            history.append(metrics)
        metrics = {name: sum(m[name] for m in history) / len(history) for name in history[0]}
        metrics["explained_variance"] = _explained_variance(values[:-1], targets)
        return targets, metrics

    def _descend(
        self, policy_loss: Tensor, now: Replayed, targets: Tensor, params: Parameters
    ) -> dict[str, float]:
        settings = self._settings
        value_loss = 0.5 * (now.values - self.network.value_statistics(targets)).square().mean()
        entropy = now.entropy.mean()
        loss = policy_loss + settings.value_coef * value_loss - settings.entropy_coef * entropy
        return {
            "grad_norm": params.step(loss),
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
        }

    def replay(self, rollout: Rollout, rows: np.ndarray | None = None) -> Replayed:
        """Run the network over a rollout, or over rows that `_minibatches` picked from it."""

        def picked(x: np.ndarray) -> np.ndarray:
            x = x[: rollout.length].reshape(-1, *x.shape[2:])
            return x if rows is None else x.take(rows, axis=0)

        envs = slice(None) if rows is None else rows[rows < rollout.envs]
        distribution, values, state = self.network.forward(
            as_tensors({k: picked(x) for k, x in rollout.observations.items()}, self._device),
            self._tensor(rollout.state[envs]),
            self._tensor(rollout.ended[:, envs]),
        )
        log_probs = distribution.log_prob(self._tensor(picked(rollout.actions)))
        return Replayed(log_probs, distribution.entropy(), values, state)

    def _minibatches(self, rollout: Rollout) -> Iterator[np.ndarray]:
        """Rows of the flattened rollout. An LSTM needs whole columns, in time order."""
        recurrent = self.network.state_size > 0
        count = rollout.envs if recurrent else rollout.length * rollout.envs
        row_starts = np.arange(rollout.length)[:, None] * rollout.envs
        for _ in range(self._settings.epochs):
            order = torch.randperm(count).numpy()
            for part in np.array_split(order, min(self._settings.minibatches, count)):
                yield (row_starts + part).ravel() if recurrent else part

    def _gae(self, rollout: Rollout, values: Tensor) -> tuple[Tensor, Tensor]:
        """Value targets and advantages."""
        rewards, discounts, cuts = self._signals(rollout)
        advantages = returns.gae(rewards, discounts, values, self._settings.tau, **cuts)
        return advantages + values[:-1], advantages

    def _vtrace(
        self, rollout: Rollout, values: Tensor, log_ratios: Tensor
    ) -> tuple[Tensor, Tensor]:
        rewards, discounts, cuts = self._signals(rollout)
        log_rhos = log_ratios.view_as(rewards) * float(self._settings.vtrace)
        return returns.vtrace(log_rhos, rewards, discounts, values, self._settings.tau, **cuts)

    def _signals(self, rollout: Rollout) -> tuple[Tensor, Tensor, dict[str, Any]]:
        discounts = self._settings.gamma * ~self._tensor(rollout.terminated)
        cuts = {
            "truncated": self._tensor(rollout.truncated),
            "final_values": self._tensor(rollout.final_values),
        }
        return self._tensor(rollout.rewards), discounts, cuts

    @torch.no_grad()
    def _current_values(self, rollout: Rollout, now: Replayed) -> Tensor:
        last = as_tensors({name: x[-1] for name, x in rollout.observations.items()}, self._device)
        values = self.network.value_statistics.restore(now.values).view(-1, rollout.envs)
        return torch.cat([values, self.network.value(last, now.state)[None]])

    def _standardise(self, advantages: Tensor, params: Parameters) -> Tensor:
        advantages = advantages.flatten() * self.network.value_statistics.scale
        if not self._settings.normalize_advantages:
            return advantages
        # Over all ranks, so that they act as one large batch.
        variance, mean = torch.var_mean(advantages.double(), correction=0)
        variances, means = np.array(params.team.gather((variance.item(), mean.item()))).T
        std = np.sqrt(variances.mean() + means.var())
        return (advantages - means.mean()) / std if std > 1e-8 else advantages

    def _share_statistics(self, rollout: Rollout, targets: Tensor, params: Parameters) -> None:
        # Successive frames are nearly alike, so one row in eight tells as much as all.
        seen = {
            name: torch.from_numpy(x[1 :: 1 if name == "vector" else 8]).flatten(0, 1)
            for name, x in rollout.observations.items()
        }
        samples = self.network.normalizer.samples(seen)
        if self._settings.normalize_values:
            samples["value_statistics"] = targets.flatten()
        params.observe(samples)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _kl(log_ratios: Tensor) -> float:
    """An estimate of KL(old, new) that is never negative."""
    return float((log_ratios.expm1() - log_ratios).mean())


def _explained_variance(values: Tensor, targets: Tensor) -> float:
    return max(float(1 - (targets - values).var(correction=0) / targets.var(correction=0)), -1.0)
