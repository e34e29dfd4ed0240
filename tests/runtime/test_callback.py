from pathlib import Path

import gymnasium
import pytest
from life_envs import Levels

import a3c

from support import rows, saved, summary


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_it_sees_every_row_and_can_stop_the_run(train, workers):
    seen = []

    def watch(row, run):
        seen.append(row)
        if row["kind"] == "test":
            run.stop()

    result = train(workers=workers, max_time=60, callback=watch)
    assert result.stop_reason == "callback" and seen == rows(result.log_dir)
    assert saved(result.last_model)["steps"] == seen[-1]["steps"] == result.steps


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "dies"), [(0, False), (2, True)])
def test_a_call_reaches_every_env_and_those_built_later(train, workers, dies):
    levels = []

    def teach(row, run):
        if row["kind"] == "test" and not levels:
            levels.append(run.call_envs("set_level", 1, bonus=1))
        if row.get("reward_mean") == row.get("train_reward") == 6 and row["seconds"] > 1 + dies:
            run.stop()

    result = train(Levels, env_kwargs={"dies": dies}, workers=workers, max_time=60, callback=teach)
    assert result.stop_reason == "callback" and summary(result.log_dir)["restarts"] == dies
    assert rows(result.log_dir, "train")[-1]["train_reward"] == 6


@pytest.mark.slow
def test_the_best_model_is_that_of_the_latest_level(train):
    def harder(row, run):
        if row["kind"] == "test":
            run.call_envs("set_level", -1)

    def vector():
        return gymnasium.vector.SyncVectorEnv([Levels] * 4)

    for env in (Levels, vector):
        result = train(env, eval_every_steps=64, callback=harder)
        assert (result.best_reward, saved(result.best_model)["steps"]) == (-3, 256)
        assert saved(result.best_model.with_name("best-before-call.pt"))["steps"] == 64


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_its_exception_comes_out_after_the_model_is_saved(train, workers):
    with pytest.raises(ZeroDivisionError):
        train(
            workers=workers,
            max_time=60,
            run_name="a",
            callback=lambda row, run: row["steps"] and 1 / 0,
        )
    ending = summary("logs/a")
    assert ending["stop_reason"] == "error" and "the callback raised" in ending["error"]
    assert saved("trained_models/a/last.pt")["steps"] == ending["steps"] > 0


def test_a_missing_method_is_named(train):
    with pytest.raises(a3c.TrainingFailed, match="no method 'nope'"):
        train(max_time=60, callback=lambda row, run: run.call_envs("nope"))
    assert list(Path("trained_models").glob("*/last.pt"))
