"""A callback's calls to the envs stay with the run and its models."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from life_envs import Levels

import a3c
from a3c.config import keywords
from a3c.envs import curriculum

from support import rows, saved, summary


class School(Levels):
    """Three steps, each of which pays the level. That is 1 at first."""

    def next_level(self):
        self.reward += 1

    def set_table(self, table, key):
        assert (type(key), table.dtype) == (tuple, np.int16)
        self.reward = float(table[key])


def teacher(*calls):
    """Makes one of the calls after each test."""
    waiting = list(calls)

    def teach(row, run):
        if row["kind"] == "test" and waiting:
            method, *arguments = waiting.pop(0)
            run.call_envs(method, *arguments)

    return teach


@pytest.fixture
def school(train):
    def run(*calls, env=School, **more):
        return train(env, callback=teacher(*calls), eval_every_steps=64, run_name="a", **more)

    return run


def scores_after(steps, result):
    tests = [row for row in rows(result.log_dir, "test") if row["steps"] > steps]
    training = rows(result.log_dir, "train")[-1]["train_reward"]
    return {training, result.best_reward, result.final_reward, *(x["reward_mean"] for x in tests)}


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_resumed_run_stays_at_its_level(school, workers):
    school(("set_level", -3), ("next_level",))
    result = a3c.train(resume="a", workers=workers, max_steps=512)
    assert scores_after(256, result) == {-6}
    assert summary(result.log_dir)["env_calls"] == {
        "set_level": {"args": [-3], "kwargs": {}},
        "next_level": {"times": 1},
    }


@pytest.mark.slow
def test_the_calls_of_a_resumed_run_add_to_the_earlier_ones(school):
    school(("next_level",))
    a3c.train(resume="a", max_steps=512, callback=teacher(("next_level",)))
    assert scores_after(512, a3c.train(resume="a", max_steps=768)) == {9}


@pytest.mark.slow
def test_setting_the_same_level_after_resuming_keeps_the_ranking(school):
    aside = school(("set_level", 2)).best_model.with_name("best-before-call.pt")
    aside.unlink()
    a3c.train(resume="a", max_steps=512, callback=teacher(("set_level", 2)))
    assert not aside.exists()


@pytest.mark.slow
def test_a_best_model_from_an_easier_level_loses_its_place_on_resuming(train):
    def harder_then_fail(row, run):
        if row["kind"] == "test":
            run.call_envs("set_level", -1)
            raise KeyError

    with pytest.raises(KeyError):
        train(School, callback=harder_then_fail, eval_every_steps=64, run_name="a")
    assert a3c.evaluate("trained_models/a/best.pt", 1).mean == 3
    assert scores_after(128, a3c.train(resume="a")) == {-3}


@pytest.mark.slow
@pytest.mark.parametrize("mistake", [("set_lvl", 4), ("set_level",)])
def test_a_call_that_ended_the_run_is_not_repeated(school, mistake):
    with pytest.raises(a3c.TrainingFailed, match=f"call_envs..{mistake[0]}"):
        school(("set_level", 2), mistake, max_steps=512)
    assert scores_after(256, a3c.train(resume="a")) == {6}


@pytest.mark.slow
def test_each_model_is_scored_at_its_own_level(school, cli):
    best = school(("set_level", 2), ("set_level", 5)).best_model
    for name, score in {"best.pt": 15, "last.pt": 15, "best-before-call.pt": 6}.items():
        assert a3c.evaluate(best.with_name(name), 1).mean == score
    assert a3c.evaluate("random", 1, like=best).mean == 15
    assert a3c.evaluate(best, 1, keep_curriculum=False).mean == 3
    _, output, errors = cli("eval", "--model", best, "--env-kwargs", '{"dies": false}', "--json")
    assert json.loads(output)["mean"] == 15 and "--keep-curriculum false" in errors


@pytest.mark.slow
def test_a_vector_env_keeps_its_level(school):
    school(("set_level", 2), env=lambda: gymnasium.vector.SyncVectorEnv([School] * 4))
    assert scores_after(256, a3c.train(resume="a", max_steps=512)) == {6}


@pytest.mark.slow
def test_load_keeps_the_level_only_for_the_same_env(school, train):
    best = school(("set_level", 2)).best_model
    assert scores_after(0, train(School, load=best)) == {6}
    assert scores_after(0, train(School, load=best, keep_curriculum=False)) == {3}
    assert scores_after(0, train(Levels, load=best)) == {3}
    assert a3c.evaluate(best, 1, env="life_envs:Levels").mean == 3


@pytest.mark.slow
def test_turning_it_off_holds_for_one_start(school):
    school(("set_level", 2))
    a3c.train(resume="a", max_steps=512, keep_curriculum=False, callback=teacher(("next_level",)))
    assert scores_after(512, a3c.train(resume="a", max_steps=768)) == {6}


def test_arguments_keep_their_types_in_a_file_without_pickle(school, monkeypatch):
    table = np.full((200, 200), 4, np.int16)  # too large to be written inline
    best = school(("set_table", table, (1, 2))).best_model
    monkeypatch.setattr(keywords, "_remembered", {})  # as in another process
    assert [json.loads(text)[0] for text in saved(best)["env_calls"]] == ["set_table"]
    assert a3c.evaluate(best, 1).mean == 12


@pytest.mark.slow
def test_an_argument_that_no_file_can_hold_is_refused_later_with_the_fix(school, monkeypatch):
    class Level(float):
        pass

    best = school(("set_level", Level(2))).best_model
    assert a3c.evaluate(best, 1).mean == 6
    monkeypatch.setattr(keywords, "_remembered", {})
    with pytest.raises(a3c.BadInput, match=r"set_level was a .*Level.*keep_curriculum=False"):
        a3c.train(resume="a", max_steps=512)
    assert a3c.evaluate(best, 1, keep_curriculum=False).mean == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [('["gone", [], {}]', "no method 'gone'"), ('["__init__", [], {}]', "may not"), ("[", "line")],
)
def test_a_call_that_cannot_be_made_again_is_named(train, call, cause):
    model = saved(train(School, max_steps=64).best_model)
    torch.save(model | {"env_calls": [call]}, Path("edited.pt"))
    with pytest.raises(a3c.BadInput, match=f"{cause}.*keep_curriculum=False"):
        a3c.evaluate("edited.pt", 1)
    with pytest.raises(a3c.BadInput, match=f"{cause}.*keep_curriculum=False"):
        train(School, load="edited.pt")


def test_past_the_size_limit_only_calls_that_were_repeated_are_dropped(school, monkeypatch, capsys):
    monkeypatch.setattr(curriculum, "MAX_STORED_BYTES", 1)
    best = school(("set_level", 7), ("set_level", 2), ("next_level",), max_steps=512).best_model
    assert saved(best)["env_calls"] == ['["set_level", [2], {}]', '["next_level", [], {}]']
    assert capsys.readouterr().err.count("call_envs") == 1


def test_setting_two_things_again_is_no_change_of_level():
    wind, level = (curriculum.EnvCall.of(name, [1], {}) for name in ("set_wind", "set_level"))
    restart = curriculum.EnvCall.of("restart", [], {})
    calls = [wind, level, wind, level, restart, level]
    assert curriculum.level_changes(calls) == [wind, level, restart, level]


def test_models_of_different_levels_are_not_ranked_together(train):
    train(School, run_name="easy")
    train(School, callback=teacher(["next_level"]), eval_every_steps=64, run_name="hard")
    tasks = {x["model"].parent.name: x["env"].partition(" ")[2] for x in a3c.list_models()}
    assert tasks["easy"] == "curriculum none"
    assert tasks["hard"] == 'curriculum {"next_level": {"times": 1}}'
