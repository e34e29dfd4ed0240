"""A row that is no real step, such as a vector env's reset, changes nothing that is learned."""

import numpy as np
import pytest
import torch
from sim_envs import Counters

import a3c

from support import collect, update, worker_for


def learned(env, garbage, **settings):
    """The figures and the shared vector after updates in which every third env is invalid."""
    torch.manual_seed(0)
    worker, model = worker_for(env, envs_per_worker=6, num_steps=8, hidden_size=8, **settings)
    random = np.random.default_rng(0)
    for _ in range(4):
        rollout = collect(worker)
        rollout.valid[:, ::3], rollout.truncated[:, ::3] = False, False
        rollout.terminated[:, ::3] = rollout.ended[:, ::3] = True
        if garbage:
            arrays = rollout.rewards, rollout.values, *rollout.extras.values()
            for x in (*arrays, *rollout.observations.values()):
                x[:, ::3] = random.normal(0, 3, x[:, ::3].shape)
            rollout.actions[:, ::3] = 1
        figures = update(worker, rollout)
    return figures, model.weights


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"algo": "a3c"}),
        ("CartPole-v1", {"algo": "ppo", "recurrent": True}),
        ("MountainCar-v0", {"algo": "ppo"}),
        ("FrozenLake8x8-v1", {"algo": "a3c"}),
        ("Pendulum-v1", {"algo": "impala"}),
        ("CartPole-v1", {"algo": "gail", "demonstrations": "demos.npz"}),
        ("CartPole-v1", {"algo": "dqn", "warmup_steps": 0, "max_episode_length": 5}),
    ],
)
def test_what_invalid_rows_hold_reaches_no_weight_statistic_or_figure(env, settings):
    if "demonstrations" in settings:
        a3c.record(lambda _: 0, env, "demos.npz", 3)
    (figures, weights), (other_figures, other_weights) = (
        learned(env, garbage, **settings) for garbage in (False, True)
    )
    assert figures["grad_norm"] > 0
    assert other_figures == pytest.approx(figures, rel=1e-5, nan_ok=True)
    torch.testing.assert_close(other_weights, weights)


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
def test_a_vector_envs_resets_are_no_terminations_and_may_fill_a_rollout(algo):
    keywords = {"mode": "NEXT_STEP", "size": 1}
    worker, model = worker_for(Counters, env_kwargs=keywords, algo=algo, num_steps=1)
    rollouts = [collect(worker) for _ in range(9)]
    for rollout in rollouts:
        update(worker, rollout)
    assert [x.valid.item() for x in rollouts] == [True, True, False] * 3
    assert worker.weights.rule_state["termination_rate"] == 0
    assert worker.weights.shared_network.value_statistics.count == 6
    assert model.weights.isfinite().all() and not worker.optimizer.skipped
