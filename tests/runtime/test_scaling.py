"""The number of workers, and what follows it."""

import os
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c import system
from a3c.algorithms import ALGORITHMS
from a3c.rules.optimization import KlAdaptiveLr

from support import collect, plan_for, rows, worker_for


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def make(cores, threads):
        for cpu in range(cores * threads):
            Path(f"cpu{cpu}/topology").mkdir(parents=True)
            Path(f"cpu{cpu}/topology/thread_siblings_list").write_text(str(cpu % cores))
        monkeypatch.setattr(
            os, "sched_getaffinity", lambda _: set(range(cores * threads)), raising=False
        )
        for name in ("CPUS", "CGROUPS"):
            monkeypatch.setattr(system.limits, name, tmp_path)
        monkeypatch.setattr(system, "usable_memory", lambda: 1e12)

    return make


@pytest.mark.parametrize(
    ("cores", "threads", "given", "workers", "note"),
    [
        (8, 1, {}, 8, None),
        (8, 2, {}, 8, "physical core of 16 CPUs"),
        (1, 2, {}, 2, None),
        (1, 1, {}, 1, None),
        (64, 2, {}, 16, "16 workers on 64 cores"),
        (64, 2, {"algo": "ppo"}, 32, "32 workers on 64 cores"),
        (64, 1, {"envs_per_worker": 1}, 64, None),
        (8, 2, {"workers": 16}, 16, None),
    ],
)
def test_the_default_number(machine, cores, threads, given, workers, note):
    machine(cores, threads)
    plan = plan_for("CartPole-v1", **{"workers": None} | given)
    said = [line for line in plan.notes if line.startswith("Taking")]
    assert plan.workers == workers and not plan.warnings
    assert note in said[0] if note else not said


def test_the_default_number_fits_in_memory(machine, monkeypatch):
    machine(64, 1)
    monkeypatch.setattr(system, "usable_memory", lambda: 4e9)
    plan = plan_for("CartPole-v1", algo="ppo", workers=None)
    assert 16 <= plan.workers < 32
    assert any("more would not fit in memory" in line for line in plan.notes)


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"])
@pytest.mark.parametrize(("value", "workers"), [("6", 6), ("99", 16), ("", 16), ("0", 16)])
def test_slurms_allocation_holds(machine, monkeypatch, variable, value, workers):
    machine(16, 1)
    monkeypatch.setenv(variable, value)
    assert plan_for("CartPole-v1", workers=None).workers == workers


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
@pytest.mark.parametrize("workers", [4, 8, 16, 32])
def test_more_workers_keep_nearly_the_batch_of_two(machine, algo, workers):
    machine(32, 1)

    def sizes(plan):
        rollouts, own = plan.settings.rollouts, plan.algorithm_settings
        steps = rollouts.envs_per_worker * rollouts.num_steps * plan.settings.queue.batch_rollouts
        batch = plan.accumulation_size * plan.algorithm.samples_per_step(own, steps)
        return rollouts.envs_per_worker, batch

    two, many = (sizes(plan_for("Pong-v5", algo=algo, workers=n)) for n in (2, workers))
    assert many[0] == {4: 20, 8: 13, 16: 8, 32: 5}[workers]
    assert 0.4 < many[1] / two[1] < 1.5


@pytest.mark.parametrize(("workers", "lag"), [(2, None), (3, 1)])
def test_among_several_workers_a3c_learns_with_the_newest_weights(workers, lag):
    worker, model = worker_for("CartPole-v1", workers=workers)
    worker.learn(collect(worker), 0)
    rollout = collect(worker)
    model.updates("all")[1] += 1
    worker.link.report.take_means()
    worker.learn(rollout, 0)
    figures = worker.link.report.take_means()
    assert (figures.get("policy_lag"), figures["staleness"]) == (lag, 0 if lag else 1)


@pytest.mark.parametrize(
    ("workers", "lag", "times"), [(4, 2, 2), (8, 2, 4), (16, 2, 4), (16, 16, 0.5)]
)
def test_max_kl_bounds_one_update_from_every_worker(workers, lag, times, monkeypatch):
    seen = []
    monkeypatch.setattr(KlAdaptiveLr, "_adapt", lambda _, kl: seen.append(kl))
    worker, model = worker_for("CartPole-v1", workers=workers)
    worker.learn(collect(worker), 0)
    rollout = collect(worker)
    model.updates("all")[1] += lag
    worker.weights.shared_network.actor.bias.data[0] += 1
    worker.link.report.take_means()
    worker.learn(rollout, 0)
    kl = worker.link.report.take_means()["behaviour_kl"]
    assert kl > 0.05 and seen == [pytest.approx(times * kl)]


@pytest.mark.parametrize(("workers", "chosen"), [(1, [0.5] * 16), (2, [0.5] * 7 + [1] * 9)])
def test_among_several_workers_ppo_acts_with_recent_weights(workers, chosen, monkeypatch):
    worker, _ = worker_for("CartPole-v1", algo="ppo", workers=workers, num_steps=16)
    explore, shared = worker.algorithm.explore, worker.weights.shared_network.actor

    def explore_while_another_writes(*arguments):
        shared.bias.data[0] = 50
        return explore(*arguments)

    monkeypatch.setattr(worker.algorithm, "explore", explore_while_another_writes)
    probabilities = np.exp(collect(worker).extras["log_probs"]).mean(1)
    assert probabilities.tolist() == pytest.approx(chosen, abs=0.05)


@pytest.mark.slow
def test_what_the_user_gives_is_never_rescaled(machine):
    machine(16, 1)
    plan = plan_for("Pong-v5", algo="ppo", workers=16, minibatches=4, ramp_steps=100)
    flat = plan.settings.flat
    assert (flat["envs_per_worker"], flat["minibatches"], flat["ramp_steps"]) == (8, 4, 100)
    assert "From batch-scaling: --envs-per-worker 8" in plan.notes
    assert (
        plan_for("Pong-v5", workers=16, envs_per_worker=32).settings.flat["envs_per_worker"] == 32
    )


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
def test_giving_the_rules_own_envs_changes_nothing_else(machine, algo):
    machine(16, 1)
    plain, given = (
        plan_for("Pong-v5", algo=algo, workers=16, **more) for more in ({}, {"envs_per_worker": 8})
    )
    assert given.settings.flat == plain.settings.flat


def test_the_rule_is_printed_even_where_it_meets_a_flags_default():
    notes = plan_for("CartPole-v1", algo="ppo", workers=8).notes
    assert "From batch-scaling: --envs-per-worker 6 --minibatches 1" in notes


@pytest.mark.parametrize("workers", [3, 4, 5, 16])
def test_every_env_of_ars_is_in_a_pair(workers):
    plan = plan_for("CartPole-v1", algo="ars", workers=workers)
    assert plan.settings.rollouts.envs_per_worker in (4, 8)


def test_ars_counts_staleness_from_the_start_of_a_trial():
    worker, model = worker_for("Pendulum-v1", algo="ars", workers=2, num_steps=50)
    for _ in range(5):  # one for the inputs' scales, and four for an episode
        rollout = collect(worker)
        model.updates("all")[1] += 1
        worker.learn(rollout, 0)
    assert worker.link.report.take_means()["staleness"] == 4


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_logs_its_staleness(algo, train):
    env = "CartPole-v1" if algo == "dqn" else "Pendulum-v1"
    a3c.record(lambda _, env: env.action_space.sample(), env, "demos.npz", 1)
    result = train(env, algo=algo, max_steps=1200, warmup_steps=1000, demonstrations="demos.npz")
    assert {row.get("staleness", 0) for row in rows(result.log_dir, "train")} == {0}
    assert any("staleness" in row for row in rows(result.log_dir, "train"))


@pytest.mark.slow
def test_sixteen_real_workers_learn_cartpole():
    # Judged by its training games, since a tester would get a seventeenth of the cores.
    limits = {"target_reward": 300, "max_steps": "150k", "timeout": "10m"}  # Wine starts slowly
    result = a3c.train("CartPole-v1", workers=16, eval_episodes=0, **limits)
    assert result.stop_reason == "target_reward"
    staleness = [row["staleness"] for row in rows(result.log_dir, "train") if "staleness" in row]
    assert 0 < sum(staleness) / len(staleness) < 4
