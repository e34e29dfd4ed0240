import gymnasium
import numpy as np
import pytest
import torch

import a3c
from a3c.algorithms.a3c import A3C
from a3c.envs.backends.ale import AleBatch
from a3c.experience import episodes as games
from a3c.planning.planner import make_plan
from a3c.planning.request import Request

from support import plan_for


@pytest.mark.parametrize("backend", ["ale", "gymnasium"])
@pytest.mark.parametrize(
    ("env", "skips", "sticky"),
    [
        ("Pong-v0", {2, 3, 4}, 0.25),
        ("Pong-v4", {2, 3, 4}, 0),
        ("PongNoFrameskip-v0", {4}, 0.25),
        ("PongNoFrameskip-v4", {4}, 0),
        ("ALE/Pong-v5", {4}, 0.25),
        ("Pong-v5", {4}, 0),
        ("PongDeterministic-v4", {4}, 0),
    ],
)
def test_frames_are_skipped_once(env, skips, sticky, backend):
    envs = plan_for(env, backend=backend).envs([1])
    envs.reset()
    ale = envs.emulators[0] if backend == "ale" else envs.envs[0].unwrapped.ale
    frames = [ale.getEpisodeFrameNumber()]
    for _ in range(30):
        envs.step(np.zeros((1, 1), int))
        frames.append(ale.getEpisodeFrameNumber())
    assert set(np.diff(frames)) == skips
    assert ale.getFloat("repeat_action_probability") == sticky


@pytest.mark.parametrize("backend", ["ale", "gymnasium"])
@pytest.mark.parametrize(("noop_max", "expected"), [(30, [17, 24, 1, 8]), (7, [5, 7, 2, 4])])
def test_seeds_choose_the_no_op_starts_once(backend, noop_max, expected):
    def starts():
        envs.reset()
        emulators = envs.emulators if backend == "ale" else [x.unwrapped.ale for x in envs.envs]
        return [x.getEpisodeFrameNumber() for x in emulators]

    envs = plan_for("PongNoFrameskip-v4", backend=backend, noop_max=noop_max).envs([1, 2, 3, 4])
    envs.seed([58, 59, 60, 61])
    assert starts() == expected
    assert starts() != expected


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["ale", "envpool"])
def test_a_test_spreads_its_no_op_starts(train, monkeypatch, backend):
    def reset(envs, index=None):
        original(envs, index)
        if index is not None:  # only tests name the envs to reset
            starts.extend(envs.emulators[i].getEpisodeFrameNumber() for i in index)

    if backend == "envpool":
        pytest.importorskip("envpool")
    starts, original = [], AleBatch.reset
    monkeypatch.setattr(AleBatch, "reset", reset)
    settings = {"backend": backend, "eval_episodes": 6, "max_episode_length": 5, "max_steps": 64}
    train("PongNoFrameskip-v4", **settings)
    assert starts
    assert np.all(np.diff(np.reshape(starts, (-1, 6))) % 30 == 7)


@pytest.mark.slow
def test_a_game_with_no_preset_trains_and_states_its_rules(train, capsys):
    # Its screen is taller than most.
    result = train("Carnival-v0", backend="auto", num_steps=8, max_steps=128, max_episode_length=20)
    assert result.steps == 128
    output = capsys.readouterr().out
    assert "frame skip 2 to 4, sticky actions 0.25" in output
    assert "backend ale" in output


def test_ram_is_refused():
    with pytest.raises(a3c.BadInput, match="pixels only"):
        plan_for("ALE/Pong-v5", env_kwargs={"obs_type": "ram"})


def idle_game(env, **settings):
    plan = plan_for(env, backend="ale", **settings)
    network = plan.new_network()
    network.actor.bias.data[0] = 100  # NOOP, always
    torch.manual_seed(0)
    return games.play_episodes(network, plan.envs([1]), 1, True, lambda *_: None)[0]


@pytest.mark.slow
def test_a_policy_that_never_fires_ends_soon_and_gains_nothing(monkeypatch):
    monkeypatch.setattr(games, "STALL_STEPS", 200)
    game = idle_game("BreakoutNoFrameskip-v4")
    assert game.score == 0
    assert 200 < game.length < 1000


@pytest.mark.slow
def test_refusing_to_serve_does_not_escape_defeat(monkeypatch):
    monkeypatch.setattr(games, "STALL_STEPS", 100)
    assert idle_game("TennisNoFrameskip-v4", max_episode_length=800).score < 0


@pytest.mark.slow
def test_fire_reset_serves_each_life():
    assert idle_game("BreakoutNoFrameskip-v4", fire_reset=True).length < 500


@pytest.mark.slow
def test_a_loaded_policy_sees_in_raw_screens_what_it_saw_in_training(train):
    env_id = "BreakoutNoFrameskip-v4"
    settings = {"backend": "ale", "noop_max": 0, "max_episode_length": 50}
    policy = a3c.load(train(env_id, **settings).last_model)
    envs, env = plan_for(env_id, **settings).envs([1]), gymnasium.make(env_id)
    envs.reset()
    (screen, _), state = env.reset(seed=1), None
    for _ in range(40):
        for _ in range(4):
            action, state = policy.act(screen, state)
            screen = env.step(action)[0]
        np.testing.assert_allclose(
            state.seen["observation"][0], envs.observation["observation"][0].astype(int), atol=1
        )
        envs.step(np.array([[action]]))


class PrefersTiny(A3C):
    presets = {"atari": {"model": "tiny"}, "model.tiny": {"whiten": True}}  # noqa: RUF012


@pytest.mark.parametrize(
    ("given", "model", "whitened"),
    [
        ({}, "tiny", True),
        ({"whiten": False}, "tiny", False),
        ({"model": "small"}, "small", False),
        ({"recurrent": True}, "small", False),
        ({"encoder": "toy_envs:TinyEncoder"}, "small", False),
    ],
)
def test_a_presets_model_and_its_settings_give_way_to_the_users_network(given, model, whitened):
    settings = plan_for("Pong-v5", algo=PrefersTiny, **given).settings
    assert (settings.network.model, settings.optim.whiten) == (model, whitened)


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala", "dqn"])
def test_pong_differs_from_other_games_only_in_its_crop(algo):
    pong, other = (plan_for(x, algo=algo).settings.flat for x in ("ALE/Pong-v5", "ALE/Boxing-v5"))
    assert {name for name in pong if pong[name] != other[name]} == {"env", "crop", "frame_size"}


@pytest.mark.parametrize("model", ["auto", "tiny", "small", "nature"])
def test_an_lstm_keeps_its_long_rollouts_with_any_encoder(model):
    settings = plan_for("Pong-v5", model=model, recurrent=True).settings.rollouts
    assert (settings.envs_per_worker, settings.num_steps) == (8, 32)


@pytest.mark.slow
@pytest.mark.parametrize("start", [{"resume": True}, {"load": True}])
def test_model_auto_means_the_saved_network_when_there_is_one(train, start):
    train("Pong-v5", model="small", max_steps=8, max_episode_length=5)
    given = {"env": "Pong-v5", "model": "auto", "load": start.get("load", False)}
    assert (
        make_plan(Request(given, None, start.get("resume", False))).settings.network.model
        == "small"
    )
