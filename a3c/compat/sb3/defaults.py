"""The values that Stable-Baselines3 2.x trains with where a configuration gives none."""

from typing import Any

# Their names for algorithms that have another name here.
ALGORITHM_NAMES = {"a2c": "a3c"}

_ALL = {"n_envs": 1, "gamma": 0.99, "normalize": False, "layer_norm": False}
_ON_POLICY = _ALL | {
    "ent_coef": 0.0,
    "vf_coef": 0.5,
    "max_grad_norm": 0.5,
    "initial_std": 1.0,
    "correlated_noise": False,
    "momentum": 0.9,
    "optimizer_epsilon": 1e-5,
    "net_arch": [64, 64],
}
_OFF_POLICY = _ALL | {
    "replay_size": 1_000_000,
    "warmup_steps": 100,
    "batch_size": 256,
    "tau": 0.005,
    "n_steps": 1,
    "train_freq": 1,
    "gradient_steps": 1,
    "epsilon": 0.0,
    "max_grad_norm": None,
    "optimizer_epsilon": 1e-8,
}
_A2C = _ON_POLICY | {
    "learning_rate": 7e-4,
    "n_steps": 5,
    "gae_lambda": 1.0,
    "normalize_advantages": False,
    "use_rms_prop": True,
}
_DDPG = _OFF_POLICY | {
    "learning_rate": 1e-3,
    "action_noise": 0.0,
    "action_penalty": 0.0,
    "net_arch": [400, 300],
}

# By the name of the algorithm here. Keys are theirs, or ours where the meaning is the same.
DEFAULTS: dict[str, dict[str, Any]] = {
    "a2c": _A2C,
    "a3c": _A2C,
    "ppo": {
        **_ON_POLICY,
        "learning_rate": 3e-4,
        "n_steps": 2048,
        "batch_size": 64,
        "epochs": 10,
        "gae_lambda": 0.95,
        "clip_range": 0.2,
        "normalize_advantages": True,
    },
    "dqn": {
        **_OFF_POLICY,
        "learning_rate": 1e-4,
        "batch_size": 32,
        "tau": 1.0,
        "train_freq": 4,
        "target_update_interval": 10_000,
        "exploration_fraction": 0.1,
        "epsilon": 0.05,
        "max_grad_norm": 10.0,
        "net_arch": [64, 64],
    },
    "sac": _OFF_POLICY | {"learning_rate": 3e-4, "ent_coef": "auto", "net_arch": [256, 256]},
    "td3": _DDPG,
    "ddpg": _DDPG,
}
