"""A3C (Mnih et al. 2016): one gradient for each rollout, from the very weights that acted."""

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.adaptation import NO_RULES, RECIPE
from a3c.algorithms.base import Presets

# An LSTM learns only what fits within a rollout.
_LSTM = {"envs_per_worker": 8, "num_steps": 32}

PRESETS: Presets = {
    "default": RECIPE | {"num_steps": 16, "lr": 1e-2, "max_kl": 0.01, "momentum": 0.3},
    "continuous": {"entropy_coef": 0.0},
    "image": {"lr": 3e-3, "value_coef": 1.0},
    "atari": {
        **NO_RULES,
        "gae_lambda": 0.9,
        "whiten": False,
        "decay_steps": None,
        "num_steps": 12,
        "lr": 9e-4,
        "frame_differences": True,
        "bfloat16": True,
        "entropy_coef": 0.005,
        "normalize_advantages": False,
        "normalize_values": False,
    },
    "recurrent": _LSTM,
    "env.pong": {
        "model": "tiny",  # quicker than small, and enough for this game
        "frame_differences": False,  # Pong learns more slowly with them
        "bfloat16": False,  # no gain with so small a network
        "entropy_coef": 0.002,  # half of it can settle on a poor rally; twice learns slowly
        "anneal_steps": 1_200_000,
    },
    # Tuned on Pong.
    "model.tiny": {
        "whiten": True,
        "envs_per_worker": 32,  # halves the calls to the network for acting
        "num_steps": 16,
        "lr": 4e-3,
        "ramp_steps": 5_000,  # without it, the first whitened updates wreck the policy
        "decay_steps": 200_000,
        "momentum": 0.5,
        "gae_lambda": 0.95,  # at 0.8, with short rollouts, it keeps losing
        "value_coef": 0.3,
        "frame_stack": 3,
    },
    "model.tiny.recurrent": _LSTM,
}


class A3C(ActorCritic):
    presets = PRESETS
