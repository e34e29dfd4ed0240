"""A3C (Mnih et al. 2016): one gradient step for each rollout, as `ActorCritic.update` takes it."""

from a3c.algorithms.actor_critic import ActorCritic
from a3c.algorithms.base import Presets
from a3c.algorithms.recipes import ATARI, POOLED, RECIPE

PRESETS: Presets = {
    # Each step is learned from only once, so the rollouts are small and the updates are many.
    "default": RECIPE
    | {"envs_per_worker": 8, "num_steps": 16, "lr": 1e-2, "max_kl": 0.01, "momentum": 0.3},
    "continuous": {"entropy_coef": 0.0},
    # A larger network's update costs more, so it gets a larger rollout.
    "set": {"envs_per_worker": 16},
    "agents": {"envs_per_worker": 16},
    "image": {"model": "pooled", "envs_per_worker": 16, "lr": 3e-3, "value_coef": 1.0},
    "grid": {"model": "small"},
    "atari": {
        **ATARI,
        "gae_lambda": 0.97,  # with so few updates, the critic is slow to carry a reward back
        "adaptive_lambda": True,
        "lr": 2e-3,
        "decay_steps": 400_000,
        "momentum": 0.5,
    },
    # A game's steps cost far more than its updates, so many small updates pay.
    "board": {"num_steps": 4, "lr": 3e-3, "momentum": 0.8, "max_kl": 0.05},
    "recurrent": {"envs_per_worker": 8, "num_steps": 32},  # an LSTM learns within a rollout
    "model.pooled": POOLED,
}


class A3C(ActorCritic):
    presets = PRESETS
    compilable = True
    paper_rules = (*ActorCritic.paper_rules, "gradient-clipping")
