import numpy as np
import onnxruntime
import pytest
import torch

import a3c
from a3c.policy.normalizer import FrameDifferences

from support import collect, update, worker_for

BREAKOUT = "BreakoutNoFrameskip-v4"


@pytest.mark.parametrize("shape", [(5, 3, 4), (2, 2, 2), (1, 7, 16)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_the_flat_shift_equals_slicing(shape, dtype):
    stacks = torch.randint(256, (3, *shape), generator=torch.Generator().manual_seed(0))
    plain = torch.cat([stacks[..., :-1] - stacks[..., 1:], stacks[..., -1:]], 3)
    given = stacks.to(dtype)
    assert torch.equal(FrameDifferences(shape)(given).long(), plain)
    assert torch.equal(given.long(), stacks)


@pytest.mark.slow
def test_a_brick_that_has_gone_weighs_less_than_a_ball_that_moves():
    worker, _ = worker_for(BREAKOUT, algo="ppo", frame_differences=True, envs_per_worker=2)
    update(worker, rollout := collect(worker))
    worker.weights.pull()
    usual, no_brick, ball = torch.from_numpy(rollout.observations["observation"][0, :1]).repeat(
        3, 1, 1, 1
    )
    no_brick[15, 20:22] = 0
    for frame in range(4):
        ball[25 + frame, 20, frame] = 55
    x = worker.algorithm.network.normalizer({"observation": torch.stack([usual, no_brick, ball])})
    _, brick_weight, ball_weight = (x["observation"] - x["observation"][0]).square().sum((1, 2, 3))
    assert 0 < brick_weight < ball_weight / 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo"},
        {"algo": "dqn", "warmup_steps": 16, "replay_size": 1000},
        {"frame_stack": 1},
    ],
    ids=str,
)
def test_a_saved_model_and_its_export_take_plain_frames(settings, train, cli):
    limits = {"max_steps": 200, "max_episode_length": 30, "eval_episodes": 1, "envs_per_worker": 2}
    result = train(BREAKOUT, frame_differences=True, lr=0.01, **limits, **settings)
    assert cli("export", result.last_model, "--out", "policy.onnx", "--greedy")[0] == 0
    policy, session = a3c.load(result.last_model), onnxruntime.InferenceSession("policy.onnx")
    stacks = np.random.default_rng(0).integers(256, size=(8, *policy.task.frames.shape), dtype="u1")
    (exported,) = session.run(None, {"observation": stacks})
    actions, _ = policy.network.act(
        {"observation": torch.from_numpy(stacks)}, torch.zeros(8, 0), True
    )
    assert exported.tolist() == actions.flatten().tolist()


def test_without_normalisation_the_network_gets_the_frames():
    worker, _ = worker_for(BREAKOUT, algo="ppo", normalize_observations=False, envs_per_worker=1)
    stacks = torch.from_numpy(collect(worker).observations["observation"][-1])
    inputs = worker.algorithm.network.normalizer({"observation": stacks})["observation"]
    torch.testing.assert_close(inputs, stacks / 255)
