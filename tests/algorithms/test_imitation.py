import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import a3c
from a3c.algorithms.bc import split

from support import BIN, finished, rows, same_weights, saved, summary

THROW, SHOWN = "mask_envs:Throw", {"demonstrations": "demos.npz"}


def throw(observation):
    return 5 + 4 * observation, 1 if observation[0] > 0 else -1


@pytest.mark.slow
def test_a_clone_stops_by_itself_and_is_carried_on_unharmed(train):
    expert = a3c.record(throw, THROW, "demos.npz", 200).mean
    clone = train(THROW, algo="bc", patience=64, max_steps="50k", hidden_size=16, **SHOWN)
    assert clone.stop_reason == "converged" and clone.steps < 20_000
    assert any("held_out_loss" in row for row in rows(clone.log_dir, "train"))
    assert a3c.evaluate(clone.last_model, 50).mean > 0.85 * expert
    policy = a3c.load(clone.last_model)
    assert policy.network.log_std.exp().item() == pytest.approx(0.3)
    assert policy.value(np.float32([0.5])) == pytest.approx(0.7, abs=0.25)  # with its own noise

    for algo in ("a3c", "ppo", "gail"):
        grid = {"max_steps": 1024, "eval_every_steps": 256, "eval_episodes": 16}
        later = train(THROW, algo=algo, load=clone.last_model, **grid, **SHOWN)
        assert min(row["reward_mean"] for row in rows(later.log_dir, "test")) > 0.7 * expert
    assert train(THROW, algo="ppo", load=later.last_model).best_reward > 0.6 * expert


@pytest.mark.slow
def test_an_lstm_is_cloned_from_whole_episodes(train):
    a3c.record(lambda _, env: env._cue, "Recall-v0", "demos.npz", 40)
    settings = {"recurrent": True, "hidden_size": 16, "eval_episodes": 32, "target_reward": 1}
    assert train("Recall-v0", algo="bc", max_steps="5k", **settings, **SHOWN).best_reward == 1


def test_whole_episodes_are_held_out_if_there_are_enough():
    starts = np.arange(60) % 3 == 0
    assert split(starts, 0.1)[1].tolist() == [27, 28, 29, 57, 58, 59]
    assert split(np.arange(60) == 0, 0.05)[1].tolist() == [57, 58, 59]
    assert [len(x) for x in split(starts, 0)] == [60, 0]


@pytest.mark.slow
def test_the_discriminator_teaches_and_the_logs_keep_the_envs_score(train):
    a3c.record(lambda x: int(x[0] < 0), "toy_envs:Sign-v0", "demos.npz", 100)  # always wrong
    settings = {"max_steps": 6000, "hidden_size": 16, "eval_episodes": 20}
    result = train("toy_envs:Sign-v0", algo="gail", **settings, **SHOWN)
    assert rows(result.log_dir, "test")[-1]["reward_mean"] == 0
    last = rows(result.log_dir, "train")[-1]
    assert last["train_reward"] < 0.3 and last["reward_per_step"] < 0.5


@pytest.mark.slow
def test_gail_never_sees_the_envs_reward(train):
    a3c.record(lambda x: int(x[2] + x[3] > 0), "CartPole-v1", "demos.npz", 1)

    def model(change):
        def env():
            return TransformReward(gymnasium.make("CartPole-v1"), change)

        return train(env, algo="gail", max_steps=640, **SHOWN).last_model

    assert same_weights(
        model(lambda x: x), model(lambda x: -1e6 * np.random.default_rng().random())
    )


@pytest.mark.slow
@pytest.mark.unix("needs MPICH")
def test_each_runs_on_hogwild_resumes_under_mpi_and_exports(train, cli):
    a3c.record(throw, THROW, "demos.npz", 50)
    runs = {
        algo: train(THROW, algo=algo, workers=2, max_steps=600, run_name=algo, **SHOWN)
        for algo in ("bc", "gail", "ars")
    }
    before = {algo: saved(run.last_model)["optimizer"]["steps"] for algo, run in runs.items()}
    assert list(before["gail"]) == ["all", "auxiliary"]
    limits = {algo: run.steps + 600 for algo, run in runs.items()}
    script = f"import a3c\nfor k, n in {limits}.items(): a3c.train(resume=k, max_steps=n)"
    ranks = finished(BIN / "mpiexec.gforker", "-n", 2, sys.executable, "-c", script)
    assert ranks.returncode == 0, ranks.stderr
    for algo, run in runs.items():
        assert summary(run.log_dir)["steps"] >= limits[algo]
        after = saved(run.last_model)["optimizer"]["steps"]
        assert all(after[group] > steps for group, steps in before[algo].items())
        assert cli("export", run.last_model, "--mask")[0] == 0
