"""HER is true to the env's own rewards."""

import numpy as np
import pytest
from gymnasium import wrappers
from sim_envs import Bonus, Licensed, Walk

import a3c

from support import collect, worker_for

HER = {"algo": "dqn", "her": True, "warmup_steps": 32}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_replayed_rewards_are_right_though_the_env_reuses_its_arrays(dtype):
    worker, _ = worker_for(Walk, env_kwargs={"dtype": dtype}, num_steps=24, **HER)
    worker.algorithm.replay.add(collect(worker))
    batch = worker.algorithm.replay.sample(500)
    after = batch.next_observations
    missed = after["achieved_goal"] != after["desired_goal"]
    assert 0 < missed.mean() < 1
    np.testing.assert_array_equal(batch.rewards, -1.0 * missed[:, 0])
    assert batch.discounts.all()


def doubled_goals():
    def double(seen):
        return {key: 2 * x for key, x in seen.items()}

    return wrappers.TransformObservation(Walk(), double, None)


@pytest.mark.parametrize("env", [doubled_goals, lambda: Bonus(Walk(), times=0.1)])
def test_a_wrapper_that_compute_reward_does_not_know_is_refused(env, train):
    with pytest.raises(a3c.BadInput, match="compute_reward disagrees with step"):
        train(env, **HER)


@pytest.mark.slow
def test_a_disagreement_that_begins_late_ends_the_run(train):
    with pytest.raises(a3c.TrainingFailed, match="compute_reward disagrees with step"):
        train(Walk, env_kwargs={"bonus_after": 110}, max_steps=2000, batch_size=32, **HER)


def test_it_needs_no_instance_of_its_own(tmp_path):
    class Scarce(Walk):
        def __init__(self):
            super().__init__()
            self.close = Licensed(tmp_path).close

    worker, _ = worker_for(Scarce, envs_per_worker=1, num_steps=12, **HER)
    worker.algorithm.replay.add(collect(worker))
    assert set(worker.algorithm.replay.sample(100).rewards) == {0, -1}
