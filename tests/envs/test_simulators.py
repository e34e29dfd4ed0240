"""Simulators that are slow, scarce or already batched."""

import contextlib
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sim_envs import Counter, Database, Dice, Licensed

import a3c
from a3c.envs.backends import threads
from a3c.envs.backends.threads import EnvThreads

from support import plan_for


def stepped(env, steps, threads="auto", **keywords):
    batch = plan_for(env, env_kwargs=keywords, env_threads=threads).envs(range(4))
    with contextlib.closing(batch):
        batch.reset()
        rewards = [batch.step(np.zeros((4, 1), int)).rewards for _ in range(steps)]
    return batch.envs, np.array(rewards)


def last_threads(envs):
    return len({env.threads[-1] for env in envs})


class Parallel(Counter):
    metadata = {"env_threads": 2}  # noqa: RUF012


def test_envs_get_threads_only_if_the_user_or_the_env_says_so(monkeypatch):
    monkeypatch.setattr(threads, "_MEASURING_SECONDS", 0.01)
    assert last_threads(stepped(Counter, 4, wait=0.005)[0]) == 1
    assert last_threads(stepped(Parallel, 2)[0]) == 2
    assert last_threads(stepped(Parallel, 2, threads=1)[0]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wait", "count", "suggestions"), [(0.002, "auto", 1), (0.002, 1, 0), (0, "auto", 0)]
)
def test_a_run_suggests_threads_for_envs_that_wait(
    wait, count, suggestions, train, monkeypatch, capsys
):
    monkeypatch.setattr(threads, "_MEASURING_SECONDS", 0.05)
    train(Counter, env_kwargs={"wait": wait}, env_threads=count, eval_episodes=0, max_steps=128)
    assert capsys.readouterr().err.count("most of each step waiting") == suggestions


def test_envs_that_are_slow_to_close_do_so_side_by_side(monkeypatch):
    monkeypatch.setattr(threads, "CLOSE_SECONDS", 0)
    barrier = threading.Barrier(2, timeout=60)
    EnvThreads(1).close(lambda i: i and barrier.wait(), 3, may_spread=True)
    assert not barrier.broken


def test_a_given_number_of_threads_keeps_each_env_in_its_own_and_changes_no_result():
    envs, rewards = stepped(Dice, 12, threads=2)
    assert [len(set(env.threads)) for env in envs] == [1] * 4
    assert last_threads(envs) == 2
    np.testing.assert_array_equal(rewards, stepped(Dice, 12, threads=1)[1])
    assert len(np.unique(rewards)) == rewards.size


@pytest.mark.parametrize("count", ["auto", 4])
def test_an_env_that_is_bound_to_its_thread_stays_there(count):
    assert stepped(Database, 3, threads=count, wait=0.002)[1].sum() == 12


def test_a_step_that_fails_in_a_thread_is_not_repeated():
    class Failing(Counter):
        def step(self, action):
            steps.append(super().step(action))
            raise RuntimeError("wrong thread")

    steps = []
    batch = plan_for(Counter, env_threads=4).envs
    batch = replace(batch, source=replace(batch.source, factory=Failing))(range(4))
    with contextlib.closing(batch), pytest.raises(RuntimeError, match="wrong thread"):
        batch.reset()
        batch.step(np.zeros((4, 1), int))
    assert len(steps) == 4


def test_threads_run_at_once_and_one_error_spares_no_other_env():
    pool, barrier, closed = EnvThreads(3), threading.Barrier(3, timeout=60), []
    assert sorted(pool.map(lambda i: barrier.wait(), range(3))) == [0, 1, 2]

    def close(i):
        closed.append(i)
        if i < 2:
            raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        pool.close(close, 3, may_spread=False)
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


@pytest.mark.slow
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
