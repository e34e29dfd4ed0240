"""Simulators that are slow, scarce or already batched."""

import contextlib
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from sim_envs import Counter, Counters, Database, Dice, Licensed, stock_counters

import a3c
from a3c.envs.backends.threads import EnvThreads

from support import collect, plan_for, worker_for

MODES = ["NEXT_STEP", "SAME_STEP", "DISABLED"]


def stepped(env, steps, threads="auto", **keywords):
    batch = plan_for(env, env_kwargs=keywords, env_threads=threads).envs(range(4))
    with contextlib.closing(batch):
        batch.reset()
        rewards = [batch.step(np.zeros((4, 1), int)).rewards for _ in range(steps)]
    return batch.envs, np.array(rewards)


def last_threads(envs):
    return len({env.threads[-1] for env in envs})


@pytest.mark.slow
def test_envs_get_threads_only_if_they_wait():
    assert last_threads(stepped(Counter, 8, wait=0.02)[0]) == 4
    assert last_threads(stepped(Counter, 300)[0]) == 1
    assert last_threads(stepped(Counter, 3, threads=1, wait=0.02)[0]) == 1


def test_a_given_number_of_threads_keeps_each_env_in_its_own_and_changes_no_result():
    envs, rewards = stepped(Dice, 12, threads=2)
    assert [len(set(env.threads)) for env in envs] == [1] * 4
    assert last_threads(envs) == 2
    np.testing.assert_array_equal(rewards, stepped(Dice, 12, threads=1)[1])
    assert len(np.unique(rewards)) == rewards.size


def test_a_step_that_fails_in_a_thread_is_not_repeated():
    with pytest.raises(a3c.BadInput, match=r"env.threads.1"):
        stepped(Database, 5, wait=0.02)
    assert stepped(Database, 5, threads=4, wait=0.02)[1].sum() == 20


def test_threads_run_at_once_and_one_error_spares_no_other_env():
    threads, barrier, closed = EnvThreads(3), threading.Barrier(3, timeout=60), []
    assert sorted(threads.map(lambda i: barrier.wait(), range(3))) == [0, 1, 2]

    def close(i):
        closed.append(i)
        if i < 2:
            raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        threads.close(close, 3, may_spread=False)
    assert sorted(closed) == [0, 1, 2]


@pytest.mark.slow
def test_each_live_instance_has_its_own_small_index(train, tmp_path):
    def used():
        return {int(x.name[5:]) for x in tmp_path.glob("used-*")}

    def until_all_have_started(row, run):
        if len(used()) >= 2 * 4 + 2:
            run.stop()

    settings = {"workers": 2, "max_restarts": 0, "max_time": 30, "callback": until_all_have_started}
    result = train(Licensed, env_kwargs={"folder": str(tmp_path)}, **settings)
    assert used() == set(range(2 * 4 + 2))
    assert a3c.evaluate(result.last_model, 8, workers=2).returns == [5] * 8
    assert not list(tmp_path.glob("seat-*"))


@pytest.mark.parametrize("workers", [0, 1])
def test_one_instance_is_enough(workers, train, tmp_path):
    scarce = {"env_kwargs": {"folder": str(tmp_path), "seats": 1}, "workers": workers}
    result = train(Licensed, envs_per_worker=1, eval_episodes=0, **scarce)
    assert result.steps >= 256
    assert a3c.evaluate(result.best_model, 6).returns == [5] * 6


def test_a_second_instance_that_fails_gets_advice_and_the_first_is_closed(tmp_path):
    plan = plan_for(Licensed, env_kwargs={"folder": str(tmp_path), "seats": 1})
    with pytest.raises(RuntimeError, match=r"env_index.*--eval-episodes 0"):
        plan.envs([1, 2])
    assert not Path("seat-0").exists()


VECTORS = [(env, {"mode": mode}) for env in (Counters, stock_counters) for mode in MODES]


@pytest.mark.parametrize(
    ("env", "keywords"),
    [*VECTORS, (stock_counters, {"mode": "NEXT_STEP", "kind": "AsyncVectorEnv"})],
)
def test_a_vector_envs_resets_enter_no_count_and_no_buffer(env, keywords):
    worker, _ = worker_for(env, env_kwargs=keywords, algo="dqn", n_step=1, num_steps=60)
    rollout, replay = collect(worker), worker.algorithm.replay
    worker._envs.close()
    assert rollout.envs == 3
    assert (not rollout.valid.all()) == (env is Counters and keywords["mode"] == "NEXT_STEP")
    games = worker.link.report.recent
    assert {(x.score, x.length, x.metrics["t"]) for x in games} == {(n, n, n) for n in (2, 3, 4)}
    assert worker.link.steps == (180 if rollout.valid.all() else 40 + 45 + 48)
    replay.add(rollout)
    batch = replay.sample(500)
    before, after = batch.observations["observation"], batch.next_observations["observation"]
    assert set(before[:, 0]) == {0, 1, 2, 3}
    assert (after == before + 1).all() and (batch.rewards == 1).all() and batch.discounts.all()


def test_a_step_spent_on_a_reset_has_no_error_to_learn_from():
    worker, _ = worker_for(Counters, env_kwargs={"mode": "NEXT_STEP"}, num_steps=12)
    worker.algorithm.network.value_statistics.mean += 7
    worker.weights.pull = lambda: None
    rollout = collect(worker)
    resets = ~rollout.valid
    assert rollout.terminated[resets].all() and rollout.ended[resets].all()
    assert (rollout.rewards[resets] == 7).all() and (rollout.values[:-1][resets] == 7).all()


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_env_is_tested_and_scored(mode, train):
    result = train(Counters, env_kwargs={"mode": mode}, recurrent=True, eval_episodes=5)
    assert result.best_reward == pytest.approx(np.mean([2, 3, 4, 2, 3]))
    assert set(a3c.evaluate(result.best_model, 40).returns) == {2, 3, 4}


def test_gymnasiums_native_vector_env_learns(train):
    def native():
        return gymnasium.make_vec("CartPole-v1", 16)

    result = train(native, target_reward=100, max_steps="200k")
    assert result.stop_reason == "target_reward"
