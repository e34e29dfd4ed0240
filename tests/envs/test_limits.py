"""The limit that applies is the user's, and a run says which."""

import dataclasses

import gymnasium
import numpy as np
import pytest

import a3c
from a3c.envs.summary import describe_inputs

from support import plan_for

PONG = {"entry_point": "ale_py.env:AtariEnv", "kwargs": {"game": "pong"}}


def first_game(env, **settings):
    envs = plan_for(env, **settings).envs([1])
    envs.reset()
    while not (step := envs.step(np.zeros((1, 1), int))).episodes:
        pass
    return step.episodes[0]


@pytest.fixture
def register(monkeypatch):
    def add(env_id, **changes):
        spec = gymnasium.registry.get(env_id) or gymnasium.envs.registration.EnvSpec(env_id)
        monkeypatch.setitem(gymnasium.registry, env_id, dataclasses.replace(spec, **changes))

    return add


@pytest.mark.parametrize(
    ("env", "settings", "length"),
    [
        ("MountainCar-v0", {"max_episode_length": 600}, 600),
        ("MountainCar-v0", {"max_episode_length": 600, "backend": "envpool"}, 600),
        (lambda: gymnasium.make("MountainCar-v0"), {"max_episode_length": 300}, 300),
        ("MountainCar-v0", {"max_episode_length": 150, "skip_rate": 2}, 150),
        ("MountainCar-v0", {"skip_rate": 3, "backend": "auto"}, 67),
    ],
)
def test_a_longer_limit_replaces_the_envs_own(env, settings, length):
    assert first_game(env, **settings).length == length


@pytest.mark.parametrize(("frameskip", "length"), [(4, 40), (1, 10)])
def test_an_atari_registration_keeps_its_limit(frameskip, length, register):
    register("Short-v0", **PONG | {"kwargs": {"game": "pong", "frameskip": frameskip}})
    register("Short-v0", max_episode_steps=40)
    game = first_game("Short-v0", backend="ale")
    assert (game.length, game.cut_short) == (length, False)


def test_an_atari_registration_may_leave_out_the_defaults(register):
    register("Bare-v0", **PONG)
    game = plan_for("Bare-v0").task.atari
    assert (game.skip, game.sticky) == ((4, 4), 0.25)


@pytest.mark.parametrize(
    "changes", [{"max_episode_steps": 7}, {"kwargs": {"sutton_barto_reward": True}}]
)
def test_envpool_never_stands_in_for_an_id_registered_again(changes, register):
    register("CartPole-v1", **changes)
    assert plan_for("CartPole-v1", backend="auto").settings.environment.backend == "gymnasium"
    with pytest.raises(a3c.BadInput, match="only the stock"):
        plan_for("CartPole-v1", backend="envpool")


@pytest.mark.slow
def test_a_factory_in_another_process_gets_the_users_registration(register, train):
    register("MountainCar-v0", max_episode_steps=7)
    assert train(lambda: gymnasium.make("MountainCar-v0"), workers=1).best_reward == -7


def test_envpool_is_refused_a_screen_that_it_would_crop():
    with pytest.raises(a3c.BadInput, match="only 210 of this game's 250 rows"):
        plan_for("ALE/Adventure-v5", backend="envpool")


@pytest.mark.parametrize(
    ("env", "settings", "text"),
    [
        ("CartPole-v1", {}, "500 steps (the env's own limit)"),
        ("CartPole-v1", {"max_episode_length": 9}, "9 steps (--max-episode-length, in place of"),
        ("Recall-v0", {}, "27,000 steps (the default"),
    ],
)
def test_the_banner_names_the_limit(env, settings, text):
    assert text in describe_inputs(plan_for(env, **settings).envs)[-1]
