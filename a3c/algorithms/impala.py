"""IMPALA (Espeholt et al. 2018): one gradient on V-trace's advantages, as older weights acted."""

from torch import Tensor

from a3c.algorithms.a3c import A3C
from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.base import Presets
from a3c.config.options import setting
from a3c.config.settings import ActorCriticSettings
from a3c.config.values import boolean
from a3c.experience.rollout import Rollout

PRESETS: Presets = {
    **A3C.presets,
    "image": {**A3C.presets["image"], "queue_depth": 1},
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
