"""--load PATH"""

import pytest
import torch

import a3c

from support import saved

SIGN = "toy_envs:Sign-v0"


def same_actor(first, second):
    return torch.equal(*(saved(x)["weights"]["actor.weight"] for x in (first, second)))


@pytest.mark.slow
def test_a_model_carries_over_to_another_env_with_the_same_spaces(train):
    first = train(SIGN, env_kwargs={"prize": 3}, algo="ppo", hidden_size=8, run_name="first")
    second = train("mask_envs:Doors", env_kwargs={"sizes": [2]}, load=first.last_model, lr=0)
    assert same_actor(first.last_model, second.last_model)
    assert saved(second.last_model)["settings"]["algo"] == "ppo" and second.steps == first.steps
    # The first env's keywords are not for this one.
    third = train("toy_envs:Sign", load=second.last_model, lr=0)
    assert saved(third.last_model)["settings"]["env_kwargs"] == {}
    with pytest.raises(a3c.BadInput, match=r"differ from those that .*last\.pt was trained on"):
        train("CartPole-v1", load=first.last_model)


@pytest.mark.slow
def test_a_runs_name_brings_its_env_and_its_best_model(train, cli):
    first = train(SIGN, env_kwargs={"prize": 3}, run_name="first")
    flags = "-w", 0, "--lr", 0, "--max-steps", 256
    assert cli("train", "--load", "first", "--run-name", "second", *flags)[0] == 0
    assert same_actor(first.best_model, "trained_models/second/last.pt")
    settings = saved("trained_models/second/last.pt")["settings"]
    assert (settings["env"], settings["env_kwargs"]) == (SIGN, {"prize": 3})
    status, _, errors = cli("train", "--load", "frist.pt", *flags)
    assert status == 2 and "there is no model file frist.pt" in errors


def test_a_model_may_not_pick_a_function_and_its_arguments(train):
    model = train(SIGN).last_model
    content = saved(model)
    content["settings"] |= {"env": "os:mkdir", "env_kwargs": {"path": "made"}}
    torch.save(content, model)
    with pytest.raises(a3c.BadInput, match="allow it with env="):
        a3c.train(load=model, workers=0)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["dqn", "ars"])
def test_another_kind_of_algorithm_is_refused_and_the_advice_works(train, algo):
    model = train(SIGN, algo="ppo").last_model
    with pytest.raises(a3c.BadInput, match=r"differ in \S+\); .* drop any other `algo`$"):
        train(SIGN, algo=algo, load=model)
    assert saved(train(SIGN, load=model).last_model)["settings"]["algo"] == "ppo"
