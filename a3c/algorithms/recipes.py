"""The presets that the actor-critics share. They turn on the rules in `a3c.rules`."""

from typing import Any

# For every env but Atari.
RECIPE: dict[str, Any] = {
    "whiten": True,
    "layer_norm": True,
    "ordinal_actions": True,
    "decay_steps": 200_000,
    "barrier_coef": 0.1,
    "adaptive_gamma": True,
    "long_traces": True,
    "center_rewards": True,
    "advantage_memory": 10_000,
    "max_grad_norm": 3,  # a tighter limit would shrink the rollouts that hold a rare reward
    "stagger_episodes": True,
    "correlated_noise": True,
}
# Turns off the KL limit and the exploration rules. On Pong, the KL limit slowed PPO.
NO_EXPLORATION_RULES: dict[str, Any] = {
    "max_kl": None,
    "barrier_coef": 0,
    "correlated_noise": False,
}
# For the network that is the default on images. It generalises across the image, but only once its
# convolutions have learned what to look for, which these two rules hasten.
POOLED: dict[str, Any] = {"predict_rewards": True, "conv_lr_scale": 4}
# For every Atari game.
ATARI: dict[str, Any] = NO_EXPLORATION_RULES | {
    "envs_per_worker": 32,  # one call to the network costs as much as a dozen more rows
    "adaptive_gamma": True,
    # These have been measured only outside Atari.
    "advantage_memory": None,
    **dict.fromkeys(("center_rewards", "stagger_episodes"), False),
    **dict.fromkeys(("ordinal_actions", "long_traces"), False),
    "max_grad_norm": 0.5,
    "gae_lambda": 0.92,
    "frame_differences": True,  # otherwise scenery that seldom changes outweighs a small ball
    "bfloat16": True,
    "entropy_coef": 0.015,
    "value_coef": 3.0,  # the critic's small errors share a network with standardised advantages
    "min_value_std": 1,  # large returns are scaled down, and small ones are not scaled up
    "eval_temperature": 0.3,  # the random actions that training needs would lose points
}
