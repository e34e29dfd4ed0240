"""IMPALA (Espeholt et al. 2018): A3C's update with V-trace, on rollouts from separate actors."""

from a3c.algorithms.a3c import A3C
from a3c.algorithms.base import Presets
from a3c.config.learning import ActorCriticSettings
from a3c.config.options import setting
from a3c.config.values import boolean

PRESETS: Presets = {
    **A3C.presets,
    "default": {**A3C.presets["default"], "envs_per_worker": 16},
    "image": {**A3C.presets["image"], "queue_depth": 1},
}


class ImpalaSettings(ActorCriticSettings):
    title = "IMPALA"

    vtrace: bool = setting(
        True, boolean, "BOOL", "correct the policy lag; turn it off only to measure its gain"
    )


class IMPALA(A3C):
    Settings = ImpalaSettings
    presets = PRESETS
    compilable = True
    tolerates_lag = prefers_queue = True
