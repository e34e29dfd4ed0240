"""The update of the actor-critics. `ActorCritic.update` reads from top to bottom.

It takes one policy-gradient step for each rollout, which is A3C. PPO replaces `optimize` and
`policy_loss`. Everything that adapts to the env is a rule in `a3c.rules`, called through a hook.
T is the length of a rollout, and B its number of envs.
"""

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from a3c import losses, returns
from a3c.algorithms.base import Algorithm, Loss
from a3c.compat import network as rl_a3c
from a3c.compute.function import compiled
from a3c.config.learning import ActorCriticSettings, NetworkSettings
from a3c.context import Context, Metrics
from a3c.envs.task import Task
from a3c.experience.collector import Decision
from a3c.experience.rollout import Extra, Rollout
from a3c.policy.actor_critic import PREDICTIONS, ActorCriticNetwork
from a3c.policy.convolutions import use_bfloat16
from a3c.policy.distributions import Distribution, Noise, gumbel_noise
from a3c.policy.encoders import Activations
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors
from a3c.rules.base import Update
from a3c.rules.inputs import RecentStatistics, StatisticsWarmup
from a3c.rules.measurements import measure
from a3c.rules.optimization import KlAdaptiveLr
from a3c.rules.reward_prediction import RewardPrediction
from a3c.rules.workers import KlLagScaling

# Measuring a single step's KL costs a forward pass, so it is done once in this many updates.
_KL_INTERVAL_FOR_THE_LOG, _KL_INTERVAL_FOR_THE_LR = 50, 4
_NOISE_STEPS = 32
_IMAGE_STATISTICS_STRIDE = 8  # successive frames are so alike that one in eight is enough


class Batch(NamedTuple):
    """A rollout as tensors, with a row for each step of each env: N = T * B, time-major."""

    inputs: Tensors  # normalised observations, [N, ...]
    actions: Tensor  # [N, action width]
    log_probs: Tensor  # of the actions under the policy that took them, [N]
    valid: Tensor | None  # [N]; None if every row is valid
    state: Tensor  # recurrent, before the first step, [B, state_size]
    ended: Tensor  # [T, B]
    convolved: Activations  # the CNN's outputs for these inputs and the present weights, if known
    prediction_targets: Tensor | None = None  # of the rule reward-prediction, [N, PREDICTIONS]

    def take(self, rows: Tensor) -> "Batch":
        """A minibatch. For an LSTM, `rows` must be whole columns of the rollout, in time order."""
        state, ended = self.state, self.ended
        if state.numel():
            envs = rows[: len(rows) // len(ended)]
            state, ended = state.index_select(0, envs), ended.index_select(1, envs)
        targets = self.prediction_targets
        return Batch(
            {key: x.index_select(0, rows) for key, x in self.inputs.items()},
            self.actions.index_select(0, rows),
            self.log_probs.index_select(0, rows),
            None if self.valid is None else self.valid.index_select(0, rows),
            state,
            ended,
            convolved={},
            prediction_targets=None if targets is None else targets.index_select(0, rows),
        )


class Evaluation(NamedTuple):
    """A batch as the present weights see it. Tensors are [N], apart from those that say."""

    log_probs: Tensor
    log_ratios: Tensor  # log(present probability / probability when the action was taken)
    entropy: Tensor
    values: Tensor  # in the units of `network.value_statistics`
    state: Tensor  # recurrent, after the last step, [B, state_size]
    distribution: Distribution
    valid: Tensor | None  # as in the batch
    predictions: Tensor | None  # of the rule reward-prediction, [N, PREDICTIONS]


class ActorCritic(Algorithm):
    Settings: ClassVar[type[ActorCriticSettings]] = ActorCriticSettings
    extras: ClassVar = {"log_probs": Extra(), "predictions": Extra((PREDICTIONS,))}
    takes_lstm = is_actor_critic = waits_for_statistics = True
    takes_one_step: ClassVar[bool] = True  # for each rollout
    teams = 8

    settings: ActorCriticSettings
    network: ActorCriticNetwork

    def __init_subclass__(cls) -> None:
        """The update needs these extras, whatever others a subclass declares."""
        super().__init_subclass__()
        cls.extras = {**ActorCritic.extras, **cls.extras}

    @classmethod
    def build_network(
        cls, task: Task, shape: NetworkSettings, settings: ActorCriticSettings
    ) -> ActorCriticNetwork:
        return rl_a3c.network_class(shape)(task, shape, settings)

    def __init__(self, settings: ActorCriticSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._rollouts = 0
        self._image_keys = [leaf.key for leaf in context.task.observations.leaves if leaf.image]
        self._noises: list[Noise] = []
        self._acting_rules = [x for x in self.rules if x.takes_part_in_acting()]
        self._loss_rules = {x.name: x for x in self.rules if x.loss_coef() is not None}
        self._predictor = next((x for x in self.rules if isinstance(x, RewardPrediction)), None)
        # Whether the weights that learn from a rollout may differ from those that collected it.
        self._has_lag = context.estimator == "vtrace" or self.prefers_queue
        if settings.bfloat16:
            use_bfloat16(self.network, self._device)

    def explore(self, observation: Tensors, state: Tensor, steps: int) -> Decision:
        for rule in self._acting_rules:
            rule.before_action()
        if not self._noises:
            self._noises = self._draw_noises(len(state))
        discrete, continuous = self._noises.pop()
        for rule in self._acting_rules:
            discrete = None if discrete is None else rule.noise(discrete, False)
            continuous = None if continuous is None else rule.noise(continuous, True)
        return self._decide(observation, state, Noise(discrete, continuous))

    def _draw_noises(self, envs: int) -> list[Noise]:
        """The random numbers for the next steps' actions. One draw costs less than many."""
        actions, rows = self.context.task.actions, (_NOISE_STEPS, envs)
        discrete = continuous = cast(Sequence[Tensor | None], [None] * _NOISE_STEPS)
        # The number of entities is not known in advance, so their distribution draws for itself.
        if (sizes := actions.sizes) and not actions.picks_entity:
            blank = torch.empty(*rows, len(sizes), max(sizes), device=self._device)
            discrete = gumbel_noise(blank).unbind()
        if actions.continuous_width:
            continuous = torch.randn(*rows, actions.continuous_width, device=self._device).unbind()
        return list(map(Noise, discrete, continuous))

    @compiled
    @torch.inference_mode()
    def _decide(self, observation: Tensors, state: Tensor, noise: Noise) -> Decision:
        network = self.network
        inputs = network.encoder.cast(network.preprocess(observation))
        convolved = network.encoder.convolve(inputs)
        # A critic with layers of its own is cheaper once for the whole rollout than at each step.
        with_values = network.critic_encoder is None
        outputs = network.forward(inputs, state, None, convolved, with_values)
        actions = outputs.distribution.sample(noise)
        extras = {"log_probs": outputs.distribution.log_prob(actions)}
        if outputs.predictions is not None:
            extras["predictions"] = outputs.predictions
        # The update can reuse normalised images, and their convolutions if the weights are equal.
        reusable = convolved if self.takes_one_step and not self._has_lag else {}
        images = self._image_keys if self.context.learns else ()
        return Decision(
            actions,
            outputs.state,
            network.value_statistics.restore(outputs.values) if with_values else None,
            extras,
            {key: [inputs[key], *reusable.get(key, ())] for key in images},
        )

    @compiled
    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        return self.network.value(observation, state)

    @property
    def is_warming_up(self) -> bool:
        return StatisticsWarmup.name in self.context.rules and not self.network.has_statistics

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        self._rollouts += 1
        learns, metrics = not self.is_warming_up, Metrics()
        rollout = rollout.trimmed(self.context.task.observations)

        # 1. Measure the env, and shape the rewards.
        measure(rollout, self.context)
        shaped, gamma = rollout, self.gamma
        for rule in self.rules:
            shaped = rule.rewards(shaped, gamma)

        # 2. Estimate value targets and advantages, [T, B]. Under a policy lag, the present weights
        # first evaluate the rollout again.
        for rule in self.rules:
            rule.before_update()
        batch, values, log_ratios = self.prepare(shaped), self.tensor(shaped.values), None
        if self._has_lag and learns:
            last = {key: x[-1] for key, x in shaped.observations.items()}
            convolved, values, log_ratios, figures = self._reevaluate(batch, last)
            batch = batch._replace(convolved=convolved)
            metrics["policy_lag"] = self.weights.version - float(shaped.version.mean())
            metrics |= {name: float(x) for name, x in figures.items()}
        targets, advantages = self.estimate(shaped, values, log_ratios)
        targets = targets.flatten()
        if self._predictor:
            events = self._predictor.prediction_targets(rollout).to(self._device)
            batch = batch._replace(prediction_targets=events)

        if learns:
            # 3. Shape the advantages, which start in the critic's units, [N].
            advantages, explained = self._in_critic_units(advantages, values, targets, batch.valid)
            metrics["explained_variance"] = float(explained)
            for rule in self.rules:
                advantages = rule.advantages(advantages, shaped)
            if batch.valid is not None:
                advantages = advantages.where(batch.valid, 0)

            # 4. Take the gradient steps.
            metrics |= self.optimize(batch, advantages, targets)
            if self.takes_one_step and self._is_kl_due(metrics):
                self.weights.pull()
                metrics["approx_kl"] = float(self._measure_kl(batch, log_ratios))

        # 5. Update the running statistics, and let the rules adapt.
        self._update_statistics(shaped, targets if batch.valid is None else targets[batch.valid])
        update = Update(rollout, steps, metrics, metrics.get("approx_kl"))
        for rule in self.rules:
            rule.after_update(update)
            metrics |= rule.metrics
            rule.metrics.clear()
        return metrics

    def estimate(
        self, rollout: Rollout, values: Tensor, log_ratios: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return value targets and advantages, both [T, B], by the run's estimator.

        Args:
            values: In the rewards' units, [T + 1, B].
            log_ratios: For V-trace, [N]; see `Evaluation`. None means that there is no lag.
        """
        gamma, lam = self.gamma, self.settings.gae_lambda
        for rule in self.rules:
            lam = rule.gae_lambda(lam)
        ends = rollout.terminated, rollout.truncated, rollout.final_values
        log_ratios = log_ratios if self.context.estimator == "vtrace" else None
        return self._estimate(rollout.rewards, ends, values, log_ratios, float(gamma), float(lam))

    @compiled
    def _estimate(
        self,
        rewards: Tensor,
        ends: tuple[Tensor, Tensor, Tensor],
        values: Tensor,
        log_ratios: Tensor | None,
        gamma: float,
        lam: float,
    ) -> tuple[Tensor, Tensor]:
        terminated, truncated, final_values = ends
        discounts = gamma * ~terminated
        if log_ratios is not None:
            return returns.vtrace(
                log_ratios.view_as(rewards), rewards, discounts, values, lam,
                truncated=truncated, final_values=final_values,
            )  # fmt: skip
        advantages = returns.gae(
            rewards, discounts, values, lam, truncated=truncated, final_values=final_values
        )
        return advantages + values[:-1], advantages

    @compiled
    def _in_critic_units(
        self, advantages: Tensor, values: Tensor, targets: Tensor, valid: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the advantages, [N], with 0 where not valid, and the explained variance."""
        advantages = advantages.flatten() * self.network.value_statistics.scale
        # In float32, the variance of equal targets would be whatever rounding left of it.
        explained = losses.explained_variance(values[:-1].flatten(), targets.double(), valid)
        return advantages if valid is None else advantages.where(valid, 0), explained

    def optimize(self, batch: Batch, advantages: Tensor, targets: Tensor) -> Metrics:
        """Take the gradient steps for one rollout, and return figures for the log."""
        return self.gradient_step(batch, advantages, targets)

    def gradient_step(self, batch: Batch, advantages: Tensor, targets: Tensor) -> Metrics:
        """Take one step on `loss`, with the rules' present coefficients and learning rates."""
        coefs = {name: float(rule.loss_coef() or 0) for name, rule in self._loss_rules.items()}
        scales = [x for rule in self.rules if (x := rule.lr_scales()) is not None]
        lr_scales = functools.reduce(torch.mul, scales) if scales else None
        return self.minimize(self.loss, batch, advantages, targets, coefs, lr_scales=lr_scales)

    def loss(self, batch: Batch, advantages: Tensor, targets: Tensor, coefs: Tensors) -> Loss:
        """The whole loss, as a pure function of the network's weights and these tensors.

        Args:
            advantages: For the policy, [N].
            targets: For the critic, in the rewards' units, [N].
            coefs: The scalar weight of each rule's loss, by the rule's name.
        """
        settings, now = self.settings, self.evaluate(batch)
        policy_loss, figures = self.policy_loss(now, advantages)
        targets = self.network.value_statistics(targets)
        value_loss = 0.5 * losses.squared_error(now.values, targets, now.valid)
        entropy = losses.masked_mean(now.entropy, now.valid)
        loss = policy_loss + settings.value_coef * value_loss - settings.entropy_coef * entropy
        figures |= {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        if now.predictions is not None and batch.prediction_targets is not None:
            figures["reward_prediction"] = term = RewardPrediction.prediction_loss(
                now.predictions, batch.prediction_targets, now.valid
            )
            loss = loss + RewardPrediction.coef * term
        for name, rule in self._loss_rules.items():
            figures[name.replace("-", "_")] = term = rule.loss(now.distribution, now.valid)
            loss = loss + coefs[name] * term
        return loss, figures

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> Loss:
        """Return the policy's loss, a scalar, and any scalars of its own for the log."""
        return losses.policy_gradient(now.log_probs, advantages, now.valid), {}

    def evaluate(self, batch: Batch) -> Evaluation:
        """Run the network on the batch."""
        distribution, values, state, predictions = self.network.forward(
            batch.inputs, batch.state, batch.ended, batch.convolved
        )
        log_probs = distribution.log_prob(batch.actions)
        log_ratios, entropy = log_probs - batch.log_probs, distribution.entropy()
        return Evaluation(
            log_probs, log_ratios, entropy, values, state, distribution, batch.valid, predictions
        )

    def prepare(self, rollout: Rollout) -> Batch:
        """Turn the rollout into tensors, reusing what `explore` kept of its images."""
        kept = rollout.activations
        rest = {k: self._rows(x[:-1]) for k, x in rollout.observations.items() if k not in kept}
        inputs = self.compiler.call(self.network.preprocess, rest)
        return Batch(
            {key: layers[0] for key, layers in kept.items()} | inputs,
            self._rows(rollout.actions),
            self._rows(rollout.extras["log_probs"]),
            None if rollout.valid.all() else self._rows(rollout.valid),
            self.tensor(rollout.state),
            self.tensor(rollout.ended),
            {key: layers[1:] for key, layers in kept.items() if layers[1:]},
        )

    @compiled
    @torch.no_grad()
    def _reevaluate(
        self, batch: Batch, last: Tensors
    ) -> tuple[Activations, Tensor, Tensor, Tensors]:
        """Evaluate a rollout, whose `last` observation follows the batch, with newer weights.

        Returns:
            The convolutions, values [T + 1, B], log ratios [N], and figures for the log.
        """
        convolved = self.network.encoder.convolve(batch.inputs)
        now, valid = self.evaluate(batch._replace(convolved=convolved)), batch.valid
        values = self.network.value_statistics.restore(now.values).view_as(batch.ended)
        values = torch.cat([values, self.network.value(last, now.state)[None]])
        ratios = now.log_ratios.exp() if valid is None else now.log_ratios.exp().where(valid, 0)
        figures = {
            "importance_ratio": losses.masked_mean(ratios, valid),
            "importance_ratio_max": ratios.max(),
            "behaviour_kl": losses.approximate_kl(now.log_ratios, valid),
        }
        return convolved, values, now.log_ratios, figures

    def _is_kl_due(self, metrics: Metrics) -> bool:
        rules = self.context.rules
        is_projected = KlLagScaling.name in rules and metrics.get("policy_lag")
        is_needed = KlAdaptiveLr.name in rules and not is_projected
        interval = _KL_INTERVAL_FOR_THE_LR if is_needed else _KL_INTERVAL_FOR_THE_LOG
        # The second rollout is the first that is learned from.
        return self._rollouts % (interval * self.context.accumulation_size) == 2

    @compiled
    @torch.no_grad()
    def _measure_kl(self, batch: Batch, log_ratios_before: Tensor | None) -> Tensor:
        """The KL from the policy that the step started with to the present one."""
        log_ratios = self.evaluate(batch._replace(convolved={})).log_ratios
        if log_ratios_before is not None:
            log_ratios = log_ratios - log_ratios_before
        return losses.approximate_kl(log_ratios, batch.valid)

    def _update_statistics(self, rollout: Rollout, targets: Tensor) -> None:
        # With several policies, one array says whose each row is, so all must keep the same rows.
        is_mixed = self._image_keys and self.context.task.members[1:]
        strided = list(rollout.observations) if is_mixed else self._image_keys
        strides = dict.fromkeys(strided, _IMAGE_STATISTICS_STRIDE)
        samples = self.network.normalizer.samples(as_tensors(rollout.observed(strides)))
        is_flat = RecentStatistics.name in self.context.rules and RecentStatistics.skips(rollout)
        if self.settings.normalize_values and not (is_flat and self.network.has_statistics):
            samples["value_statistics"] = targets
        self.weights.update_statistics(samples)

    def _rows(self, array: np.ndarray) -> Tensor:
        """From [T, B, ...] to [N, ...], on the network's device."""
        return self.tensor(array.reshape(-1, *array.shape[2:]))
