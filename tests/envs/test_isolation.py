"""An env's instances share nothing with each other, with the agent or with our command line."""

import contextlib
import csv
import random
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from sim_envs import Counter

import a3c
from a3c.envs.wrappers import own_copy

from support import ROOT, collect, finished, plan_for, worker_for


class Holder(Counter):
    def __init__(self, simulator):
        super().__init__()
        self.simulator = simulator


@pytest.mark.parametrize(
    ("build", "envs"),
    [
        (lambda env: env, 4),
        (lambda env: TimeLimit(env, 9), 4),
        (Holder, 4),
        (lambda env: SyncVectorEnv([lambda: env] * 2), 2),
        (lambda env: env, 1),  # shared by the trainer and the tester
    ],
)
def test_one_object_is_not_stepped_as_several_envs(build, envs, train):
    shared = Counter()
    with pytest.raises((a3c.BadInput, a3c.TrainingFailed), match=r"same Counter.*a new env"):
        train(lambda: build(shared), envs_per_worker=envs, eval_episodes=1)
    assert len(shared.threads) <= 3  # it was stepped only to look for a mask


def test_one_object_may_serve_as_one_env_at_a_time(train):
    shared = Counter()
    result = train(lambda: shared, envs_per_worker=1, eval_episodes=0)
    assert a3c.evaluate(result.best_model, 3).returns == [5] * 3


class Greedy(Counter):
    def __init__(self, config, stock):
        super().__init__(config["shift"].pop("hours", 1) + int(stock[0]))
        stock += 1


class Consuming(TimeLimit):
    def __init__(self, env, limits):
        super().__init__(env, limits.pop())


def test_each_instance_gets_its_own_keywords():
    keywords = {"config": {"shift": {"hours": 8}}, "stock": np.zeros(1)}
    plan = plan_for(Greedy, env_kwargs=keywords, wrapper=[(Consuming, {"limits": [1, 20]})])
    envs = plan.envs([1, 2, 3]).envs
    assert {(env.unwrapped.length, env._max_episode_steps) for env in envs} == {(8, 20)}


def test_what_need_not_or_cannot_be_copied_is_shared():
    table = np.zeros(3)
    table.flags.writeable = False
    keywords = {"table": table, "lock": threading.Lock(), "random": np.random.default_rng()}
    assert all(x is keywords[key] for key, x in own_copy(keywords).items())


class Reseeding(Counter):
    """Seeds every global generator, and pays a number from each."""

    def reset(self, **options):
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)
        return super().reset(**options)

    def step(self, action):
        observation, _, *rest = super().step(action)
        self.actions = [*getattr(self, "actions", ()), action]
        return observation, torch.rand(()) + np.random.rand() + random.random(), *rest


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_an_env_that_seeds_the_global_generators_leaves_exploration_random(algo):
    worker, _ = worker_for(
        Reseeding, env_kwargs={"length": 30}, envs_per_worker=1, num_steps=180, algo=algo
    )
    rollout = collect(worker)
    assert len(np.unique(rollout.actions.reshape(6, 30), axis=0)) == 6
    assert len(np.unique(rollout.rewards.reshape(6, 30), axis=0)) == 1  # its own draws repeat


def test_sampled_test_episodes_differ_too(train):
    result = train(Reseeding, env_kwargs={"length": 30}, lr=0)
    a3c.evaluate(result.last_model, 8, greedy=False, record="played.npz")
    assert len(np.unique(np.load("played.npz")["actions"].reshape(8, 30), axis=0)) == 8


@pytest.mark.parametrize(
    ("seed", "draw"), [(np.random.seed, np.random.rand), (random.seed, random.random)]
)
def test_a_constant_seed_in_the_constructor_does_not_make_all_batches_alike(seed, draw):
    def env():
        seed(42)
        return gymnasium.wrappers.TransformReward(Counter(), lambda _: draw())

    factory, rewards = plan_for(env).envs, set()
    for _ in range(3):
        with contextlib.closing(factory([1])) as envs:
            envs.reset()
            rewards.add(envs.step(np.zeros((1, 1), int)).rewards[0])
    assert len(rewards) == 3


PLANT = """
import argparse
from sim_envs import Counter

parser = argparse.ArgumentParser()
parser.add_argument("--hours", type=int, default=4, required={required})
parser.parse_args()

def make():
    return Counter(parser.parse_args().hours)
"""


@pytest.mark.slow
def test_an_envs_module_does_not_see_our_command_line():
    Path("plant.py").write_text(PLANT.format(required=False))
    flags = "--env plant:make --workers 1 --max-steps 200 --eval-episodes 0 --run-name a"
    done = finished(sys.executable, ROOT / "main.py", *flags.split(), "--compile", "false")
    assert done.returncode == 0, done.stderr
    with open("logs/a/episodes.csv") as file:
        assert {float(row["reward"]) for row in csv.DictReader(file)} == {4}


def test_a_module_that_exits_is_named():
    Path("needy_plant.py").write_text(PLANT.format(required=True))
    with pytest.raises(
        a3c.BadInput, match=r"importing 'needy_plant' called sys.exit.*command line"
    ):
        plan_for("needy_plant:make")
