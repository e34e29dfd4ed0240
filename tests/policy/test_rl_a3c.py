"""Weights of rl_a3c_pytorch, checked against its network written out plainly."""

import json
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import a3c
from a3c.cli.eval import build_parser
from a3c.experience.episodes import play_episodes

from support import collect, plan_for, saved, worker_for

ENV = "ALE/Pong-v5"


@pytest.fixture
def original():
    torch.manual_seed(0)
    network = nn.ModuleDict(
        {
            "conv1": nn.Conv2d(1, 32, 5, padding=2),
            "conv2": nn.Conv2d(32, 32, 5, padding=1),
            "conv3": nn.Conv2d(32, 64, 4, padding=1),
            "conv4": nn.Conv2d(64, 64, 3, padding=1),
            "lstm": nn.LSTMCell(1024, 24),
            "critic_linear": nn.Linear(24, 1),
            "actor_linear": nn.Linear(24, 6),
        }
    )
    Path("trained_models").mkdir()
    torch.save(network.state_dict(), "trained_models/PongDeterministic-v4.dat")
    return network.requires_grad_(False)


@pytest.mark.slow
def test_it_computes_what_the_original_does(original, cli):
    Path("config.json").write_text(
        json.dumps({"Pong": {"crop1": 20, "crop2": 40, "dimension2": 80}})
    )
    policy = a3c.load("trained_models/PongDeterministic-v4.dat")
    assert cli("export", "trained_models/PongDeterministic-v4.dat", "--out", "a.onnx")[0] == 0
    session, onnx_state = onnxruntime.InferenceSession("a.onnx"), np.zeros((1, 51), np.float32)
    env = gymnasium.make(ENV)
    screen, state, memory, mean, std = env.reset(seed=0)[0], None, None, 0, 0
    for t in range(1, 30):
        small = cv2.resize(screen[20:200], (80, 80), interpolation=cv2.INTER_AREA)
        grey = small @ [0.2989, 0.587, 0.114]
        mean, std = 0.9999 * mean + 0.0001 * grey.mean(), 0.9999 * std + 0.0001 * grey.std()
        bias = 1 - 0.9999**t
        x = torch.tensor((grey - mean / bias) / (std / bias + 1e-8)).float()[None, None]
        for name in ("conv1", "conv2", "conv3", "conv4"):
            x = torch.max_pool2d(original[name](x), 2).relu()
        memory = original["lstm"](x.flatten(1), memory)

        action, state = policy.act(screen, state)
        np.testing.assert_allclose(state.recurrent[:24], memory[0][0].detach(), atol=1e-4)
        assert action == original["actor_linear"](memory[0]).argmax()
        onnx_action, onnx_state = session.run(
            None, {"observation": small[None], "state": onnx_state}
        )
        assert onnx_action == action
        np.testing.assert_allclose(onnx_state[0], state.recurrent, atol=1e-4)
        screen = env.step(action)[0]


@pytest.mark.slow
def test_its_weights_play_and_train_on(original, cli):
    status, output, _ = cli("eval", "--env", "PongDeterministic-v4", "-ne", 1, "-mel", 20)
    assert status == 0 and "PongDeterministic-v4.dat" in output
    flags = "-ev PongDeterministic-v4 -ld -w 0 -a -ns 4 -mel 10 --max-steps 32 --eval-episodes 1"
    assert cli("train", *flags.split(), "--run-name", "more")[0] == 0
    change = (
        saved("trained_models/more/last.pt")["weights"]["actor.weight"]
        - original["actor_linear"].weight
    )
    assert 0 < change.abs().max() < 0.001


def test_its_defaults_are_the_originals():
    plan = plan_for("PongNoFrameskip-v4", model="rl-a3c")
    expected = {"momentum": 0.9, "optimizer_epsilon": 1e-3, "gae_lambda": 1, "entropy_coef": 0.01}
    expected |= {"value_coef": 0.5, "loss_scale": 20, "pooled_frames": 3, "noop_max": 30}
    assert {name: plan.settings.flat[name] for name in expected} == expected
    schedule = plan.share()[1].optimizer.schedule
    assert schedule.lr(0) == schedule.lr(10**8) == 1e-4
    plan = plan_for("SpaceInvadersDeterministic-v4", model="rl-a3c", optimizer="RMSprop")
    game = plan.task.atari
    assert (game.skip, game.pooled, game.noop_max) == ((3, 3), 1, 0)
    assert plan.settings.optim.optimizer_epsilon == 0.1


@pytest.mark.slow
def test_it_sees_the_maximum_of_three_frames_in_training_and_when_loaded(train):
    env_id, settings = "SpaceInvadersNoFrameskip-v4", {"model": "rl-a3c", "noop_max": 0}
    settings |= {"backend": "ale", "fire_reset": False, "hidden_size": 8, "envs_per_worker": 1}
    policy = a3c.load(train(env_id, max_steps=20, max_episode_length=5, **settings).last_model)
    envs, env = plan_for(env_id, **settings).envs([1]), gymnasium.make(env_id)
    envs.reset()
    action, state = policy.act(env.reset(seed=1)[0])
    for _ in range(50):
        envs.step(np.array([[action]]))
        screens = [env.step(action)[0] for _ in range(4)]
        for screen in screens:
            action, state = policy.act(screen, state)
        pooled = cv2.resize(np.max(screens[1:], 0)[34:194], (80, 80), interpolation=cv2.INTER_AREA)
        np.testing.assert_array_equal(envs.observation["observation"][0], pooled)
        np.testing.assert_array_equal(state.seen["observation"][0], pooled)


@pytest.mark.slow
def test_its_lstm_is_cleared_at_each_lost_life_in_training_and_in_tests():
    settings = {"model": "rl-a3c", "hidden_size": 8, "envs_per_worker": 1, "num_steps": 1}
    worker, _ = worker_for("BreakoutNoFrameskip-v4", backend="ale", **settings)
    while not collect(worker).terminated.any():
        pass
    state = collect(worker).state[0]
    assert not worker.link.report.recent and not state[:16].any() and state[16:].all()

    cleared = []
    envs = plan_for("BreakoutNoFrameskip-v4", backend="ale", **settings).envs([1])
    network = worker.algorithm.network
    play_episodes(
        network, envs, 1, True, lambda _, state, *__: cleared.append(not state[0, :16].any())
    )
    assert sum(cleared) == 5


def test_its_evaluators_short_flags_are_accepted():
    flags = build_parser("a3c").read(["-sk", "3", "-lgd", "logs/"])
    assert flags.skip_rate == 3
