"""As trainer.py, for the default PPO of Stable-Baselines3 with VecNormalize. It has no LSTM."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

sys.path.append(str(Path(__file__).resolve().parents[2] / "a3c/envs"))
importlib.import_module("builtin")  # registers Recall-v0, without the rest of a3c


def make(name, keywords):
    module, _, attribute = name.rpartition(":")
    if module == "minigrid":
        wrappers = importlib.import_module("minigrid.wrappers")
        return gymnasium.wrappers.FlattenObservation(wrappers.ImgObsWrapper(gymnasium.make(name)))
    if module:
        return getattr(importlib.import_module(module), attribute)(**keywords)
    return gymnasium.make(name, **keywords)


def play(model, normalizer, env, seed):
    observation, total, is_over = env.reset(seed=seed)[0], 0.0, False
    while not is_over:
        action = model.predict(normalizer.normalize_obs(observation), deterministic=True)[0]
        observation, reward, terminated, truncated, _ = env.step(action[()])
        total, is_over = total + reward, terminated or truncated
    return total


def train_and_score(env, steps, episodes, settings):
    keywords = settings.get("env_kwargs", {})
    envs, scored = VecNormalize(DummyVecEnv([lambda: make(env, keywords)])), make(env, keywords)
    model, returns, seconds = PPO("MlpPolicy", envs, seed=settings["seed"], device="cpu"), [], 0.0
    for until in steps // 4, steps // 2, steps:
        started = time.process_time()
        model.learn(until - model.num_timesteps, reset_num_timesteps=False)
        seconds += time.process_time() - started
        returns.append(float(np.mean([play(model, envs, scored, seed) for seed in episodes])))
    return {"returns": returns, "seconds": seconds}


if __name__ == "__main__":
    torch.distributions.Distribution.set_default_validate_args(False)  # it only saves time
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # for envs that print
    for line in sys.stdin:
        print(json.dumps(train_and_score(**json.loads(line))), file=answers, flush=True)
