"""The rules by which the actor-critics adapt to an env."""

import math

import gymnasium as gym
import pytest
import torch

import a3c
from a3c.policy.distributions import Categorical
from a3c.policy.noise import HeldNoise

from support import collect, worker_for


def learn(env, rollouts, **settings):
    """The last rollout's figures, and the network."""
    torch.manual_seed(0)
    worker, _ = worker_for(env, **settings)
    for _ in range(rollouts):
        worker.link.report.take_means()
        worker.learn(collect(worker), worker.link.steps)
    worker.weights.pull()
    return worker.link.report.take_means(), worker.weights.network


def test_the_barrier_by_hand():
    probabilities = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.9, 0.5]])
    mask = torch.tensor([[True, True, True], [True, True, False]])
    barrier = Categorical(probabilities.log(), [3], mask).barrier()
    expected = -(2 * math.log(0.3) + 2 * math.log(0.575) + math.log(0.25)) / 5
    assert barrier.item() == pytest.approx(expected)


def test_the_barrier_pushes_as_hard_however_rare_an_action_is():
    logits = torch.tensor([[0.0, -30.0]], requires_grad=True)
    Categorical(logits, [2]).barrier().backward()
    assert logits.grad[0].tolist() == pytest.approx([0.5, -0.5])


@pytest.mark.parametrize(("exponent", "kept"), [(None, 0), (3.0, 0.26), (1.5, 0.9)])
def test_held_noise_lasts_and_keeps_its_spread(exponent, kept):
    noise, random = HeldNoise(0), torch.manual_seed(0)
    steps = [noise.follow(torch.randn(64, 2, generator=random), exponent) for _ in range(600)]
    steps = torch.stack(steps)
    assert (steps[1:] == steps[:-1]).float().mean() == pytest.approx(kept, abs=0.02)
    assert steps.std() == pytest.approx(1, abs=0.05)


def test_the_policy_slows_to_the_kl_limit_and_the_critic_does_not():
    free, _ = learn("Pendulum-v1", 30, algo="ppo", epochs=2, max_kl=10)
    held, _ = learn("Pendulum-v1", 30, algo="ppo", epochs=2, max_kl=1e-4)
    assert free["policy_lr"] == pytest.approx(free["lr"])
    assert held["policy_lr"] < 0.2 * held["lr"]
    assert held["kl"] < 0.3 * free["kl"]
    assert held["explained_variance"] > 0.3


def test_the_horizon_follows_the_episodes_unless_gamma_is_given():
    assert learn("Pendulum-v1", 20)[0]["gamma"] == 1 - 1 / 40
    lander, _ = learn("LunarLander-v3", 40, lr=0)
    assert 1 / (1 - lander["gamma"]) == pytest.approx(100, rel=0.3)  # a random fall's steps
    assert "gamma" not in learn("LunarLander-v3", 2, gamma=0.99)[0]


def test_the_search_lasts_until_episodes_tell_something():
    assert learn("MountainCar-v0", 15, lr=0)[1].adaptation.telling_episodes == 0
    assert learn("CartPole-v1", 15, lr=0)[1].adaptation.telling_episodes >= 32


def test_a_cost_on_actions_shrinks_the_noise_only_slowly():
    settings = {"algo": "ppo", "max_kl": None, "lr": 0.02, "initial_std": 0.2}
    _, network = learn("MountainCarContinuous-v0", 15, **settings)
    floor = 0.2 / math.sqrt(1 + 15 * 512 / 50_000)
    assert network.log_std.exp().item() == pytest.approx(floor, rel=0.02)


def test_the_noise_is_halved_where_no_episode_terminates():
    _, network = learn("Pendulum-v1", 30, lr=0)
    assert network.log_std.exp().item() == pytest.approx(0.3)


def test_a_rollout_with_no_sign_of_reward_hardly_counts_after_a_first_find():
    for env, trust in (("MountainCar-v0", 0.05), ("CartPole-v1", 1)):
        worker, _ = worker_for(env, num_steps=32)
        rollout, adaptation = collect(worker), worker.algorithm._adaptation
        assert adaptation.trust(rollout) == 1
        worker.weights.network.adaptation.telling_episodes.fill_(1)
        assert adaptation.trust(rollout) == trust


@pytest.mark.parametrize(
    ("env", "target"), [("MountainCar-v0", -150), ("MountainCarContinuous-v0", 80)]
)
def test_sparse_rewards_are_found_with_no_flags_and_no_name(env, target):
    settings = {"target_reward": target, "max_steps": 200_000, "eval_every_steps": 10_000}
    result = a3c.train(lambda: gym.make(env), algo="ppo", workers=0, **settings)
    assert result.stop_reason == "target_reward"
