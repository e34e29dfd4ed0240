"""What was asked for holds and has an effect; what was chosen is chosen again."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import a3c
from a3c import system
from a3c.envs.backends import BACKENDS
from a3c.planning.planner import make_plan
from a3c.planning.request import Request
from a3c.runtime.monitoring.saver import Saver

from support import ROOT, plan_for, saved


@pytest.fixture
def cores(monkeypatch):
    def set_cores(count):
        for name in ("usable_cores", "physical_cores"):
            monkeypatch.setattr(system, name, lambda: count)

    monkeypatch.setattr(system, "usable_memory", lambda: 1e12)
    return set_cores


def save(plan):
    Saver(plan, *plan.share(), print).save_last(plan.first_progress)
    Path("config.json").write_text(json.dumps(plan.saved_settings.to_plain() | {"versions": {}}))
    return plan.settings.flat


def fresh(**flags):
    return make_plan(Request({"env": "CartPole-v1", "run_name": "a"} | flags))


@pytest.mark.parametrize("own", [{}, {"envs_per_worker": 6}, {"minibatches": 3}, {"workers": 4}])
@pytest.mark.parametrize("counts", [(2, 8, 2), (16, 2, 4)])
def test_a_resumed_run_is_planned_as_a_new_one_on_that_machine(cores, own, counts):
    cores(counts[0])
    save(fresh(algo="ppo", **own))
    for count in counts[1:]:
        cores(count)
        assert save(make_plan(Request({}, resume="a"))) == fresh(algo="ppo", **own).settings.flat


def test_a_back_end_that_auto_chose_may_be_gone(monkeypatch):
    assert save(fresh())["backend"] == "envpool"
    monkeypatch.setattr(type(BACKENDS["envpool"]), "suits", lambda *_: False)
    assert make_plan(Request({}, resume="a")).settings.flat["backend"] == "gymnasium"


def test_an_older_file_keeps_its_values(cores):
    cores(16)
    shutil.copytree(ROOT / "tests/fixtures/format-1", ".", dirs_exist_ok=True)
    old = saved("trained_models/cartpole/last.pt")["settings"]
    new = make_plan(Request({"workers": 16}, resume="cartpole")).settings.flat
    assert new["envs_per_worker"] == old["envs_per_worker"]
    plan = make_plan(Request({}, "logs/cartpole/config.json"))
    assert not plan.warnings and plan.settings.flat["num_steps"] == old["num_steps"]


def test_a_runs_config_serves_another_algorithm_and_keeps_edits():
    first = save(fresh(algo="impala", lr=0.02))
    again = make_plan(Request({"run_name": "a"}, "config.json"))
    assert again.settings.flat == first and not again.warnings
    config = json.loads(Path("config.json").read_text())
    Path("config.json").write_text(json.dumps(config | {"workers": 1, "layers": 3}))
    other = make_plan(Request({"algo": "ppo", "run_name": "a"}, "config.json"))
    assert other.settings.flat == fresh(algo="ppo", lr=0.02, workers=1, layers=3).settings.flat


@pytest.mark.parametrize("is_newer", [True, False])
def test_a_preset_fills_a_setting_deleted_from_a_runs_config_but_not_a_newer_one(is_newer):
    save(fresh())
    config = json.loads(Path("config.json").read_text())
    del config["adaptive_gamma"]
    if is_newer:
        del config["origins"]["presets"]["adaptive_gamma"]
    Path("config.json").write_text(json.dumps(config))
    again = make_plan(Request({"run_name": "a"}, "config.json"))
    assert again.settings.flat["adaptive_gamma"] is not is_newer


@pytest.mark.parametrize(
    ("run", "idle"),
    [
        ({"algo": "td3"}, {"temperature": 0.1}),
        ({"optimizer": "rmsprop"}, {"momentum": 0.9}),
        ({"algo": "sac"}, {"her_ratio": 0.8}),
        ({}, {"noop_max": 30}),
        ({}, {"max_restarts": 3}),
        ({"eval_interval": 1}, {"eval_budget": 0.1}),
        ({"eval_episodes": 0}, {"eval_every_steps": 10}),
        ({"distributed_step_size": "4 8"}, {"num_steps": 8}),
        ({}, {"load_model_dir": "x"}),
    ],
)
def test_a_flag_with_no_effect_warns_even_at_its_default(run, idle):
    assert not plan_for("Pendulum-v1", **run).warnings
    (warning,) = plan_for("Pendulum-v1", **run | idle).warnings
    assert warning.startswith(f"--{next(iter(idle)).replace('_', '-')} has no effect")


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_held_noise_acts_on_any_kind_of_action(env):
    assert not plan_for(env, correlated_noise=False).warnings


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["huge network", "nan moment", "cut moment"])
def test_a_damaged_model_is_refused_and_the_advice_works(train, damage):
    result = train(run_name="a")
    content = saved(result.last_model)
    moments = content["optimizer"]["moments"]
    name = next(iter(moments))
    if damage == "huge network":
        content["settings"] |= {"layers": 16, "hidden_size": 16384}
    else:
        moments[name] = (
            moments[name] * torch.nan if damage == "nan moment" else torch.zeros(7, 7, 7)
        )
    torch.save(content, result.last_model)
    with pytest.raises(a3c.BadInput, match=r"last\.pt is damaged.*copy best\.pt over it"):
        train(resume="a", max_steps=512)
    shutil.copy(result.best_model, result.last_model)
    assert train(resume="a", max_steps=512).steps == 512


@pytest.mark.parametrize("wide", ["observation_space", "action_space"])
def test_wide_spaces_are_refused_by_name_under_a_memory_cap(monkeypatch, wide):
    from gymnasium.spaces import Discrete

    from toy_envs import AnySpaces

    monkeypatch.setattr(system, "usable_memory", lambda: 1e15)
    monkeypatch.setattr(system, "process_memory_room", lambda: 4e9)
    spaces = {"observation_space": Discrete(2), "action_space": Discrete(2), wide: Discrete(10**5)}
    with pytest.raises(a3c.BadInput, match=r"ulimit.*--envs-per-worker.*100,000"):
        plan_for(lambda: AnySpaces(**spaces), envs_per_worker=4000)
