"""The one loop of the actor-critics: estimate advantages, then step on the rollout.

As it stands it takes one policy-gradient step on GAE's advantages. A subclass may turn on V-trace,
take several passes in minibatches, or replace the policy's loss, in any combination.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from a3c import losses, returns
from a3c.algorithms.adaptation import Adaptation
from a3c.algorithms.base import Algorithm, Context, Metrics
from a3c.compat import network as rl_a3c
from a3c.config.settings import ActorCriticSettings, NetworkSettings
from a3c.envs.task import Task
from a3c.experience.collector import Decision
from a3c.experience.rollout import Extra, Rollout
from a3c.policy.actor_critic import ActorCriticNetwork, Distribution
from a3c.policy.convolutions import use_bfloat16
from a3c.policy.distributions import Gaussian
from a3c.policy.encoders import Activations
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors

_KL_PROBE_INTERVAL, _PACING_PROBE_INTERVAL = 50, 4  # writes; for the log alone, and for --max-kl
_STEPS_PER_PULL = 8
_STEPS_PER_IMAGE_SAMPLE = 8  # successive frames are so alike that one tells as much as eight


class Passes(NamedTuple):
    epochs: int
    minibatches: int


class Batch(NamedTuple):
    """A rollout, prepared once for all its passes: a row for each step of each env."""

    inputs: Tensors  # normalised
    actions: Tensor
    log_probs: Tensor  # as the actor saw them
    state: Tensor  # [envs, size], recurrent, before the first step
    ended: Tensor  # [steps, envs]

    def take(self, rows: Tensor) -> "Batch":
        envs = rows[rows < len(self.state)]
        inputs = {name: x.index_select(0, rows) for name, x in self.inputs.items()}
        return Batch(
            inputs, self.actions[rows], self.log_probs[rows], self.state[envs], self.ended[:, envs]
        )


class Evaluation(NamedTuple):
    """The current network's view of a batch."""

    log_probs: Tensor
    log_ratios: Tensor  # to the actor's probabilities
    entropy: Tensor
    values: Tensor  # standardised
    state: Tensor
    distribution: Distribution


class ActorCritic(Algorithm):
    Settings: ClassVar[type[ActorCriticSettings]] = ActorCriticSettings
    extras: ClassVar = {"log_probs": Extra()}
    takes_lstm = True
    teams = 8  # a gradient from new weights is out of date only by the time that it took

    settings: ActorCriticSettings
    network: ActorCriticNetwork
    uses_vtrace = False
    passes: Passes | None = None  # None is one step, with the weights at hand

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ActorCriticSettings
    ) -> ActorCriticNetwork:
        return rl_a3c.network_class(shape)(task, shape, settings)

    def __init__(self, settings: ActorCriticSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rollouts = self._decisions = 0
        self._adaptation = Adaptation(settings, context)
        self._moments = deque[Any](maxlen=context.accumulation_size)  # of recent advantages
        self._images = [x for x in context.task.observations.leaves if x.role == "image"]
        if settings.bfloat16:
            use_bfloat16(self.network, self._device)

    @torch.inference_mode()
    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        self._decisions += 1
        # Passes are bounded by their distance from the actor, which others' writes would use up.
        if self.passes and self.context.is_crowded and self._decisions % _STEPS_PER_PULL == 0:
            self.weights.pull()
        inputs = self.network.encoder.cast(self.network.preprocess(observation))
        convolved = self.network.encoder.convolve(inputs)
        # A critic with layers of its own is cheaper once for the whole rollout than at each step.
        valued = self.network.critic_encoder is None
        distribution, values, state = self.network.forward(inputs, state, None, convolved, valued)
        actions = distribution.sample(self._adaptation.noise)
        # Normalised images serve every pass; convolutions only while the weights stay the same.
        reusable = {} if self.passes else convolved
        images = [leaf.part for leaf in self._images if self.context.learns]
        return Decision(
            actions,
            state,
            self.network.value_statistics.restore(values) if valued else None,
            {"log_probs": distribution.log_prob(actions)},
            {name: [inputs[name], *reusable.get(name, ())] for name in images},
        )

    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.value(observation, state)

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        self._rollouts += 1
        paid = self._adaptation.with_bonus(rollout)
        if self.network.has_statistics:
            targets, metrics, kl = self._learn(paid)
        else:  # until the scales of inputs and returns are known, a gradient would be noise
            targets, metrics, kl = self.gae(paid, self.tensor(rollout.values))[0], {}, None
        self._update_statistics(rollout, targets)
        return metrics | self._adaptation.follow(rollout, steps, kl)

    def _learn(self, rollout: Rollout) -> tuple[Tensor, Metrics, float | None]:
        """The value targets, figures for the log, and how far the policy moved if that is known."""
        batch, known = self.prepare(rollout)
        values, metrics = self.tensor(rollout.values), {}
        # Most of the others' writes came while it acted. V-trace corrects for those.
        if catches_up := not self.passes and self.context.is_crowded and self.weights.is_behind:
            self.weights.pull()
            known = {}
        uses_vtrace = self.uses_vtrace or catches_up
        if uses_vtrace or not self.passes:
            # V-trace needs the learner's view of the whole rollout, and a single step shares it.
            with torch.set_grad_enabled(not self.passes):
                whole = self.evaluate(batch, known)
        if uses_vtrace:
            values = self._current_values(rollout, whole)
            targets, advantages = self.vtrace(rollout, values, whole.log_ratios.detach())
            metrics = self._lag_metrics(rollout, whole.log_ratios.detach())
        else:
            targets, advantages = self.gae(rollout, values)
        metrics["explained_variance"] = losses.explained_variance(values[:-1], targets)
        self._adaptation.follow_critic(metrics["explained_variance"])
        advantages = self._adaptation.guide(rollout, self._standardise(advantages))
        flat_targets = targets.flatten()

        if not self.passes:
            metrics |= self._step(whole, advantages, flat_targets)
            if catches_up:
                # Every team writes once in a rollout. If each could use up the limit, the policy
                # would drift far before an env had shown what comes of it.
                teams = self.context.learners / self.context.accumulation_size
                return targets, metrics, metrics["kl"] * teams / metrics["policy_lag"]
            interval = _PACING_PROBE_INTERVAL if self.settings.max_kl else _KL_PROBE_INTERVAL
            if self._rollouts % (interval * self.context.accumulation_size) != 2:
                return targets, metrics, None
            kl = self._probe_kl(batch, whole)
            return targets, {"kl": kl} | metrics, kl
        history = []
        for rows in self.minibatches(rollout, self.passes):
            self.weights.pull()
            now = self.evaluate(batch.take(rows))
            history.append(self._step(now, advantages[rows], flat_targets[rows]))
        means = {name: sum(x[name] for x in history) / len(history) for name in history[0]}
        last = [x["kl"] for x in history[-len(history) // self.passes.epochs :] if "kl" in x]
        return targets, metrics | means, sum(last) / len(last) if last else None

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> tuple[Tensor, Metrics]:
        """The loss, and any figures of its own for the log."""
        return losses.policy_gradient(now.log_probs, advantages), {}

    def _step(self, now: Evaluation, advantages: Tensor, targets: Tensor) -> Metrics:
        settings = self.settings
        policy_loss, metrics = self.policy_loss(now, advantages)
        value_loss = 0.5 * losses.squared_error(now.values, self.network.value_statistics(targets))
        entropy = now.entropy.mean()
        loss = policy_loss + settings.value_coef * value_loss - settings.entropy_coef * entropy
        if settings.barrier_coef and not isinstance(now.distribution, Gaussian):
            loss += settings.barrier_coef * self.optimizer.decay * now.distribution.barrier()
        return metrics | {
            "grad_norm": self.optimizer.step(loss, rates=self._adaptation.rates),
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
        }

    def prepare(self, rollout: Rollout) -> tuple[Batch, Activations]:
        """The batch, and the outputs of its convolutions if acting has left them."""
        kept = rollout.activations
        done = {leaf.key for leaf in self._images if leaf.part in kept}
        rest = {k: self._rows(x[:-1]) for k, x in rollout.observations.items() if k not in done}
        batch = Batch(
            {name: layers[0] for name, layers in kept.items()} | self.network.preprocess(rest),
            self._rows(rollout.actions),
            self._rows(rollout.extras["log_probs"]),
            self.tensor(rollout.state),
            self.tensor(rollout.ended),
        )
        return batch, {name: layers[1:] for name, layers in kept.items() if layers[1:]}

    def evaluate(self, batch: Batch, known: Activations | None = None) -> Evaluation:
        distribution, values, state = self.network.forward(
            batch.inputs, batch.state, batch.ended, known
        )
        log_probs = distribution.log_prob(batch.actions)
        log_ratios = log_probs - batch.log_probs
        return Evaluation(
            log_probs, log_ratios, distribution.entropy(), values, state, distribution
        )

    def minibatches(self, rollout: Rollout, passes: Passes) -> Iterator[Tensor]:
        """Rows of the batch. An LSTM needs whole columns of the rollout, in time order."""
        recurrent = self.network.state_size > 0
        count = rollout.envs if recurrent else rollout.length * rollout.envs
        row_starts = torch.arange(rollout.length)[:, None] * rollout.envs
        for _ in range(passes.epochs):
            for part in torch.randperm(count).tensor_split(min(passes.minibatches, count)):
                yield ((row_starts + part).flatten() if recurrent else part).to(self._device)

    def gae(self, rollout: Rollout, values: Tensor) -> tuple[Tensor, Tensor]:
        """Value targets and advantages, [steps, envs]."""
        advantages = returns.gae(values=values, **self._signals(rollout))
        return advantages + values[:-1], advantages

    def vtrace(self, rollout: Rollout, values: Tensor, log_ratios: Tensor) -> tuple[Tensor, Tensor]:
        log_rhos = log_ratios.view(rollout.length, rollout.envs)
        return returns.vtrace(log_rhos, values=values, **self._signals(rollout))

    def _signals(self, rollout: Rollout) -> dict[str, Any]:
        return {
            "rewards": self.tensor(rollout.rewards),
            "discounts": self._adaptation.gamma * ~self.tensor(rollout.terminated),
            "truncated": self.tensor(rollout.truncated),
            "final_values": self.tensor(rollout.final_values),
            "lam": self._adaptation.gae_lambda,
        }

    @torch.no_grad()
    def _current_values(self, rollout: Rollout, now: Evaluation) -> Tensor:
        last = as_tensors({key: x[-1] for key, x in rollout.observations.items()}, self._device)
        values = self.network.value_statistics.restore(now.values).view(-1, rollout.envs)
        return torch.cat([values, self.network.value(last, now.state)[None]])

    def _lag_metrics(self, rollout: Rollout, log_ratios: Tensor) -> Metrics:
        return {
            "policy_lag": self.weights.version - float(rollout.version.mean()),
            "importance_ratio": float(log_ratios.exp().mean()),
            "importance_ratio_max": float(log_ratios.max().exp()),
            "kl": losses.approximate_kl(log_ratios),
        }

    @torch.no_grad()
    def _probe_kl(self, batch: Batch, before: Evaluation) -> float:
        """The ratios of a single step are 1, so this looks at where the policy has gone since."""
        self.weights.pull()
        return losses.approximate_kl(self.evaluate(batch).log_probs - before.log_probs)

    def _standardise(self, advantages: Tensor) -> Tensor:
        advantages = advantages.flatten() * self.network.value_statistics.scale
        if not self.settings.normalize_advantages:
            return advantages
        # Over as many rollouts as make one write: those of all ranks, or a team's worth of ours.
        variance, mean = torch.var_mean(advantages.double(), correction=0)
        self._moments.append(self.context.ranks.all_gather((variance.item(), mean.item())))
        variances, means = np.concatenate(self._moments).T
        std = np.sqrt(variances.mean() + means.var())
        return (advantages - means.mean()) / std if std > 1e-8 else advantages

    def _update_statistics(self, rollout: Rollout, targets: Tensor) -> None:
        strides = {leaf.key: _STEPS_PER_IMAGE_SAMPLE for leaf in self._images}
        seen = {
            key: torch.from_numpy(x[1 :: strides.get(key, 1)]).flatten(0, 1)
            for key, x in rollout.observations.items()
        }
        samples = self.network.normalizer.samples(seen)
        if self.settings.normalize_values:
            samples["value_statistics"] = targets.flatten()
        self.weights.update_statistics(samples)

    def _rows(self, array: np.ndarray) -> Tensor:
        return self.tensor(array).flatten(0, 1)
