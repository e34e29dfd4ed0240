"""IMPALA (Espeholt et al. 2018): one gradient on V-trace's advantages, as older weights acted."""

from torch import Tensor

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.adaptation import NO_RULES, RECIPE
from a3c.algorithms.base import Presets
from a3c.config.options import setting
from a3c.config.settings import ActorCriticSettings
from a3c.config.values import boolean
from a3c.experience.rollout import Rollout

PRESETS: Presets = {
    "default": RECIPE | {"num_steps": 16, "lr": 1e-2, "max_kl": 0.01, "momentum": 0.3},
    "continuous": {"entropy_coef": 0.0},
    "image": {"num_steps": 12, "queue_depth": 1, "lr": 3e-3, "value_coef": 1.0},
    "atari": {
        **NO_RULES,
        "gae_lambda": 0.9,
        "whiten": False,
        "decay_steps": None,
        "lr": 8e-4,
        "entropy_coef": 0.005,
        "normalize_advantages": False,
        "normalize_values": False,
    },
    "env.pong": {"entropy_coef": 0.002, "anneal_steps": 1_500_000},
}


class ImpalaSettings(ActorCriticSettings):
    title = "IMPALA"

    vtrace: bool = setting(
        True, boolean, "BOOL", "correct the policy lag; turn off only to measure what it gives"
    )


class IMPALA(ActorCritic):
    Settings = ImpalaSettings
    presets = PRESETS
    tolerates_lag = prefers_queue = uses_vtrace = True

    settings: ImpalaSettings

    def vtrace(self, rollout: Rollout, values: Tensor, log_ratios: Tensor) -> tuple[Tensor, Tensor]:
        return super().vtrace(rollout, values, log_ratios * float(self.settings.vtrace))
