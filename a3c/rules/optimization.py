"""Rules for the learning rate and the optimizer's steps."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from a3c.context import Context
from a3c.optim import schedule
from a3c.policy.convolutions import Cnn
from a3c.rules.base import Rule, Setup, Update


class KlAdaptiveLr(Rule):
    """Multiplies the policy's learning rate by a factor that holds each update's KL near a limit.

    The critic's own weights keep the full rate. The limit falls with the learning-rate schedule.
    """

    name, setting = "kl-adaptive-lr", "max_kl"
    summary = "lowers the policy's learning rate while an update's KL exceeds {max_kl:g}"
    initial_state: ClassVar[Mapping[str, float]] = {"lr_multiplier": 0.3}
    min_multiplier = 0.01
    response_steps = 5000  # in which the multiplier can change by a factor of e
    max_gain = 0.3

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        network: Any = context.weights.network
        self._critic = context.optimizer.indicator(network.critic_parameters())
        self._policy = 1 - self._critic
        self._steps_since_kl = 0

    def lr_scales(self) -> Tensor:
        return self._critic.add(self._policy, alpha=self.state["lr_multiplier"])

    def after_update(self, update: Update) -> None:
        self._steps_since_kl += update.rollout.rewards.size
        if update.kl is not None:
            kls = self.context.ranks.all_gather(update.kl)
            if not math.isnan(kl := sum(kls) / len(kls)):
                self._adapt(kl)
            self._steps_since_kl = 0
        self.metrics["policy_lr"] = self.state["lr_multiplier"] * self.context.optimizer.lr

    def _adapt(self, kl: float) -> None:
        limit = self.settings.max_kl * self.context.optimizer.decay
        gain = min(self._steps_since_kl / self.response_steps, self.max_gain)
        multiplier = self.state["lr_multiplier"] * math.exp(gain * max(1 - kl / limit, -1))
        self.state["lr_multiplier"] = min(max(multiplier, self.min_multiplier), 1)


class LayerwiseLr(Rule):
    """Multiplies the learning rate of the convolutions' weights.

    Adam moves every weight by about as much, and a filter's few weights start several times as
    large as those of the dense layer. At one rate for all, the filters stay nearly random for long.
    """

    name, setting, off = "layerwise-lr", "conv_lr_scale", 1.0
    summary = "multiplies the convolutions' learning rate by {conv_lr_scale:g}"

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        cnns = [x for x in context.weights.network.modules() if isinstance(x, Cnn)]
        filters = context.optimizer.indicator(x for cnn in cnns for x in cnn.filters())
        self._scales: Tensor = 1 + (settings.conv_lr_scale - 1) * filters

    def lr_scales(self) -> Tensor:
        return self._scales


class LrWarmup(Rule):
    """This and the next three are carried out by `optim.schedule.Schedule`."""

    name, setting, off = "lr-warmup", "ramp_steps", None
    summary = "raises the learning rate linearly over each worker's first {ramp_steps:,} steps"


class LrAnnealing(Rule):
    name, setting, off = "lr-annealing", "anneal_steps", None
    summary = "lowers the learning rate of {lr:g} to {anneal_to:.0%} over {anneal_steps:,} steps"


class LrDecay(Rule):
    name, setting = "lr-decay", "decay_steps"
    summary = "divides the learning rate of {lr:g} by sqrt(1 + steps / {decay_steps:,})"


class LrCooldown(Rule):
    name, setting = "lr-cooldown", "decay_steps"
    summary = (
        f"lowers the learning rate to {schedule.FINAL_FACTOR:.0%} "
        f"in the last {schedule.COOLDOWN:.0%} before a limit"
    )


class Whitening(Rule):
    """Carried out by `optim.whiten.Whiten`."""

    name, setting, off = "whitening", "whiten", False
    summary = "preconditions each layer's gradient, as Shampoo does"


class GradientClipping(Rule):
    """Carried out by `optim.clip.ClipNorm`."""

    name, setting, off = "gradient-clipping", "max_grad_norm", None
    summary = "clips the gradient's norm to {max_grad_norm:g}"


class WeightAveraging(Rule):
    """Carried out by the tester. Training goes on from the weights that are not averaged."""

    name, setting, off = "weight-averaging", "eval_average", 0.0
    summary = "tests the weights averaged over the last {eval_average:.0%} of the steps"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return super().applies(run) and run.settings["eval_episodes"] > 0
