"""Stable-Baselines3 with RL Baselines3 Zoo's settings. Runs in its own environment.

Prints "progress STEPS SCORE" as it goes. With a target, it exits once 10 greedy episodes meet it.
"""

import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import VecFrameStack


def linear(first: float):
    return lambda left: left * first


# Envs, planned steps and settings.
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
}
# fmt: on
STEPS_PER_TEST = {"CartPole-v1": 2048, "LunarLander-v3": 32768}


class Progress(BaseCallback):
    """Reports between updates, so that each interval holds whole rounds of acting and learning."""

    def __init__(self, env: str, target: float | None, seed: int) -> None:
        super().__init__()
        self.env, self.target, self.reached, self.printed_at = env, target, False, 0.0
        self.tests = make_vec_env(env, 10, seed + 1000) if target else None

    def _on_rollout_start(self) -> None:
        steps = self.model.num_timesteps
        if self.tests and steps and steps % STEPS_PER_TEST[self.env] == 0:
            score = evaluate_policy(self.model, self.tests, 10)[0]
            self.reached = score >= self.target
            print("progress", steps, score, flush=True)
        elif not self.tests and time.monotonic() - self.printed_at > 1:
            games = [game["r"] for game in self.model.ep_info_buffer][-20:]
            print("progress", steps, np.mean(games) if games else "nan", flush=True)
            self.printed_at = time.monotonic()

    def _on_step(self) -> bool:
        return not self.reached


def main(algo: str, env: str, seed: int, target: float | None) -> None:
    count, steps, settings = ZOO[algo, env]
    if "NoFrameskip" in env:
        import ale_py

        gymnasium.register_envs(ale_py)
        policy, envs = "CnnPolicy", VecFrameStack(make_atari_env(env, count, seed), 4)
    else:
        torch.set_num_threads(1)  # quicker for so small a network
        policy, envs = "MlpPolicy", make_vec_env(env, count, seed)
    model = {"a2c": A2C, "ppo": PPO}[algo](policy, envs, seed=seed, device="cpu", **settings)
    model.learn(int(steps), Progress(env, target, seed))


if __name__ == "__main__":
    algo, env, seed, *target = sys.argv[1:]
    main(algo, env, int(seed), float(target[0]) if target else None)
