"""--resume and --load remember the task."""

import pytest
import torch
from settings_envs import Paid

import a3c
from a3c.planning.planner import make_plan
from a3c.planning.request import Request

from support import rows, saved


@pytest.mark.parametrize(
    ("limit", "more", "amount"),
    [("max_steps", "+1k", 1000), ("max_episodes", "+7", 7), ("max_time", "+2m", 120)],
)
def test_a_plus_adds_to_what_the_run_has_done(train, limit, more, amount):
    run = train(Paid)
    done = {"max_steps": run.steps, "max_episodes": run.episodes, "max_time": run.seconds}
    plan = make_plan(Request({limit: more}, resume=True))
    limits = {name: plan.settings.flat[name] for name in done}
    expected = dict.fromkeys(done) | {limit: done[limit] + amount}
    assert limits == pytest.approx(expected, abs=0.1) and not plan.warnings


@pytest.mark.slow
def test_a_plus_trains_on_from_python_and_from_the_command_line(train, cli):
    assert train(Paid, max_steps="+256", run_name="a").steps == 256
    assert train(None, resume="a", max_steps="+128").steps == 384
    assert cli("train", "--resume", "a", "--max-steps", "+128")[0] == 0
    assert saved("trained_models/a/last.pt")["settings"]["max_steps"] == 512


@pytest.mark.slow
def test_load_keeps_the_task_unless_a_flag_changes_it(train):
    model = train(Paid, env_kwargs={"length": 20}, max_episode_length=4, gamma=0.5).best_model
    run = train(None, load=model)
    settings = saved(run.last_model)["settings"]
    assert (run.best_reward, settings["gamma"], settings["adaptive_gamma"]) == (4, 0.5, False)
    assert train(None, load=model, max_episode_length=None).best_reward == 20


@pytest.mark.slow
def test_load_keeps_the_keywords_for_a_lambda_that_takes_them(train):
    model = train(lambda **keywords: Paid(**keywords), env_kwargs={"wage": 2}).best_model
    assert train(lambda **keywords: Paid(**keywords), load=model).best_reward == 10
    assert train(lambda: Paid(), load=model).best_reward == 5


@pytest.mark.slow
def test_load_goes_on_with_the_schedule_and_a_copy_of_its_config_does_not(train):
    def last_rate(run):
        return rows(run.log_dir, "train")[-1]["lr"]

    decaying = {"lr": 0.01, "without": ["lr-cooldown"], "max_steps": 64}
    model = train(Paid, schedule_start=600_000, **decaying).last_model
    loaded = train(Paid, load=model, **decaying)
    assert saved(loaded.last_model)["settings"]["schedule_start"] == 600_064
    assert last_rate(loaded) == pytest.approx(0.01 / 2, rel=1e-3)
    for anew in ({"config": loaded.log_dir / "config.json"}, {"load": model, "algo": "ppo"}):
        assert last_rate(train(Paid, **decaying | anew)) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.slow
def test_load_keeps_the_horizon_that_an_atari_model_had_reached(train):
    small = {"envs_per_worker": 1, "max_steps": 48, "eval_episodes": 0, "model": "tiny"}
    content = saved(train("Pong-v5", **small).last_model) | {"steps": 400_000}
    content["rules"]["termination_rate"] = 0.001
    torch.save(content, "old.pt")
    gamma = rows(train("Pong-v5", load="old.pt", **small).log_dir, "train")[-1]["gamma"]
    assert 1 / (1 - gamma) == pytest.approx(40 + 400_000 / 4000, abs=0.1)


def test_load_starts_a_schedule_again_under_either_projects_name(train):
    load = {"load": train(Paid, algo="dqn"), "max_steps": 100}  # a result stands for its best.pt
    given = {}, {"exploration_steps": 50}, {"exploration_fraction": 0.5}
    plans = [make_plan(Request(load | x)) for x in given]
    assert [x.settings.optim.schedule_start for x in plans] == [256, 0, 0]


@pytest.mark.slow
def test_resuming_with_another_factory_sets_the_best_model_and_the_buffer_aside(train):
    def paying(wage):
        return lambda: Paid(wage=wage)

    def set_aside(env):
        folder = train(env, resume="a", max_steps="+64").last_model.parent
        return [(folder / name).exists() for name in ("best-1.pt", "old-replay-1")]

    train(paying(9), algo="dqn", run_name="a")
    assert set_aside(None) == set_aside(paying(9)) == [False, False]
    assert set_aside(paying(1)) == [True, True]


def test_a_factory_that_takes_none_of_the_models_keywords_is_scored_as_it_is(train):
    run = train(Paid, env_kwargs={"wage": 2})
    assert a3c.evaluate(run, 1, env=lambda: Paid(wage=3)).returns == [15]
    assert a3c.evaluate(run, 1, env=lambda wage: Paid(1, wage)).returns == [2]
