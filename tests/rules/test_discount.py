"""The horizon, 1 / (1 - gamma), grows over the run as far as the episodes allow."""

import math

import pytest
import torch

from a3c.rules.base import Update

from support import collect, rule_of, update, worker_for

SCRIPTED = "toy_envs:Scripted-v0"


def horizon_after(worker, steps):
    worker.optimizer.steps = steps
    return pytest.approx(1 / (1 - worker.algorithm.gamma), rel=1e-3)


def after_an_episode(length, ending, **settings):
    keywords = {"length": length, "ending": ending}
    settings |= {"envs_per_worker": 1, "num_steps": length, "lr": 0}
    worker, _ = worker_for(SCRIPTED, env_kwargs=keywords, **settings)
    update(worker, collect(worker))
    return worker


@pytest.mark.parametrize(
    ("algo", "length", "ending", "horizons"),
    [
        ("a3c", 200, "truncated", (40, 100, 200)),
        ("a3c", 200, "terminated", (40, 100, 600)),
        ("a3c", 500, "terminated", (40, 100, 1000)),
        ("a3c", 5, "terminated", (40, 40, 40)),
        ("dqn", 200, "truncated", (100, 130, 200)),
        ("dqn", 500, "truncated", (100, 130, 300)),
    ],
)
def test_the_horizon_at_the_start_and_later(algo, length, ending, horizons):
    worker = after_an_episode(length, ending, algo=algo)
    assert horizons == tuple(horizon_after(worker, steps) for steps in (0, 18_000, 10**7))


@pytest.mark.parametrize(("explained", "horizon"), [(0.99, 595), (0.8, 135), (math.nan, 135)])
def test_a_long_horizon_grows_slowly_unless_the_critic_predicts_the_returns(explained, horizon):
    worker = after_an_episode(1000, "truncated")
    rule, rollout = rule_of(worker, "adaptive-discount"), collect(worker)
    for _ in range(60):
        rule.after_update(Update(rollout, 0, {"explained_variance": explained}, None))
    assert horizon_after(worker, 60_000) == horizon


def test_where_episodes_can_end_early_it_grows_slowly_however_good_the_critic_is():
    worker, _ = worker_for("CartPole-v1", lr=0, num_steps=64)
    update(worker, collect(worker))
    worker.weights.rule_state["termination_rate"] = 1e-6  # it has learned never to fall
    worker.weights.rule_state["well_fitted_steps"] = 418_000
    assert horizon_after(worker, 418_000) == 200


@pytest.mark.parametrize(
    ("steps", "fit", "settings", "expected"),
    [
        (10**6, 0.99, {}, 1),
        (10**6, 0.8, {}, 0.95),
        (0, 0.99, {}, 0.95),
        (10**6, 0.99, {"gae_lambda": 0.9}, 0.9),
        (10**6, 0.99, {"without": "long-traces"}, 0.95),
    ],
)
def test_lambda_is_1_while_the_horizon_is_long_and_the_critic_fits(steps, fit, settings, expected):
    worker = after_an_episode(1000, "truncated", **settings)
    worker.optimizer.steps, worker.weights.rule_state["critic_fit"] = steps, fit
    algorithm, rollout = worker.algorithm, collect(worker)
    rollout.rewards[:], rollout.final_values[:] = 0, 0
    rollout.rewards[1] = 1
    _, advantages = algorithm.estimate(rollout, torch.zeros(1001, 1))
    assert advantages[0, 0] == pytest.approx(algorithm.gamma * expected)


@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_a_given_gamma_stays(algo):
    assert horizon_after(after_an_episode(200, "truncated", algo=algo, gamma=0.9), 10**7) == 10


def test_replayed_steps_are_discounted_by_the_present_gamma():
    worker = after_an_episode(250, "truncated", algo="dqn", n_step=1)
    worker.link.steps = worker.optimizer.steps = 10**7
    update(worker, collect(worker))
    assert worker.algorithm.replay.sample(50).discounts == pytest.approx(1 - 1 / 250)


@pytest.mark.parametrize(
    ("life", "steps", "horizon"), [(900, 0, 40), (900, 160e3, 80), (900, 9e6, 200), (20, 9e6, 60)]
)
def test_on_atari_it_grows_more_slowly(life, steps, horizon):
    worker, _ = worker_for("ALE/Pong-v5", envs_per_worker=1)
    worker.weights.rule_state["termination_rate"] = 1 / life
    assert horizon_after(worker, steps) == horizon
