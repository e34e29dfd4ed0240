"""Stable-Baselines3, its contrib package and SBX. Runs in an environment of their own.

Prints "progress STEPS SCORE" as it goes. With a target, it exits once 10 greedy episodes meet it.
"""

import importlib
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, sync_envs_normalization


def linear(first: float):
    return lambda left: left * first


# Envs, planned steps and settings. All but SAC's are RL Baselines3 Zoo's.
# fmt: off
ZOO = {
    ("a2c", "PongNoFrameskip-v4"): (16, 1e7, {
        "ent_coef": 0.01, "vf_coef": 0.25,
        "policy_kwargs": {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}}),
    ("ppo", "PongNoFrameskip-v4"): (8, 1e7, {
        "n_steps": 128, "n_epochs": 4, "batch_size": 256, "learning_rate": linear(2.5e-4),
        "clip_range": linear(0.1), "vf_coef": 0.5, "ent_coef": 0.01}),
    ("ppo", "CartPole-v1"): (8, 1e5, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
        "ent_coef": 0.0, "learning_rate": linear(1e-3), "clip_range": linear(0.2)}),
    ("ppo", "LunarLander-v3"): (16, 1e6, {
        "n_steps": 1024, "batch_size": 64, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4,
        "ent_coef": 0.01}),
    ("ars", "CartPole-v1"): (1, 2e6, {"n_delta": 2}),
    ("ars", "Swimmer-v5"): (1, 2e6, {
        "learning_rate": 0.02, "delta_std": 0.01, "n_delta": 1, "n_top": 1}),
    # Our network and batch.
    ("sac", "HalfCheetah-v5"): (4, 1e6, {
        "learning_rate": 1e-3, "batch_size": 128, "train_freq": 4, "gradient_steps": 8,
        "tau": 0.01, "learning_starts": 1000, "policy_kwargs": {"net_arch": [128, 128]}}),
}
# fmt: on
PACKAGES = {
    "a2c": "stable_baselines3",
    "ppo": "stable_baselines3",
    "ars": "sb3_contrib",
    "sac": "sbx",
}
STEPS_PER_TEST = {"CartPole-v1": 2048, "LunarLander-v3": 32768}
USUAL_STEPS_PER_TEST = 10_000
NORMALISED = ("Swimmer-v5",)


class Progress(BaseCallback):
    """Reports between updates, so that each interval holds whole rounds of acting and learning."""

    def __init__(self, env: str, target: float | None, seed: int) -> None:
        super().__init__()
        self.target, self.printed_at = target, 0.0
        self.due = self.interval = STEPS_PER_TEST.get(env, USUAL_STEPS_PER_TEST)
        self.tests = make_envs(env, 2, seed + 1000, training=False) if target else None

    def _on_rollout_start(self) -> None:
        steps = self.model.num_timesteps
        if self.tests and steps >= self.due:
            self.due = steps + self.interval
            sync_envs_normalization(self.training_env, self.tests)
            # As in our tester, a full test follows only a short one that meets the target.
            score = evaluate_policy(self.model, self.tests, 2)[0]
            if score >= self.target:
                score = (2 * score + 8 * evaluate_policy(self.model, self.tests, 8)[0]) / 10
            print("progress", steps, score, flush=True)
            if score >= self.target:
                sys.exit()
        elif not self.tests and time.monotonic() - self.printed_at > 1:
            returns = [episode["r"] for episode in self.model.ep_info_buffer][-20:]
            print("progress", steps, np.mean(returns) if returns else "nan", flush=True)
            self.printed_at = time.monotonic()

    def _on_step(self) -> bool:
        return True


def make_envs(env: str, count: int, seed: int, training: bool = True):
    envs = make_vec_env(env, count, seed)
    return VecNormalize(envs, training, norm_reward=False) if env in NORMALISED else envs


def main(algo: str, env: str, seed: int, target: float | None) -> None:
    count, steps, settings = ZOO[algo, env]
    if "NoFrameskip" in env:
        import ale_py

        gymnasium.register_envs(ale_py)
        policy, envs = "CnnPolicy", VecFrameStack(make_atari_env(env, count, seed), 4)
    else:
        torch.set_num_threads(1)  # quicker for so small a network
        policy = "LinearPolicy" if algo == "ars" else "MlpPolicy"
        envs = make_envs(env, count, seed)
    trainer = getattr(importlib.import_module(PACKAGES[algo]), algo.upper())
    model = trainer(policy, envs, seed=seed, device="cpu", **settings)
    model.learn(int(steps), Progress(env, target, seed))


if __name__ == "__main__":
    algo, env, seed, *target = sys.argv[1:]
    main(algo, env, int(seed), float(target[0]) if target else None)
