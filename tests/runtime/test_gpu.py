import sys

import pytest
import torch

import a3c
from a3c.experience.rollout import Rollout

from support import ROOT, collect, environment, finished, mean_gradient, saved, update, worker_for

pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"algo": "a3c", "target_reward": 150}),
        ("CartPole-v1", {"algo": "impala", "target_reward": 150}),
        ("Recall-v0", {"algo": "ppo", "recurrent": True, "target_reward": 1, "eval_episodes": 20}),
        ("toy_envs:Aim-v0", {"algo": "sac", "target_reward": -0.15, "eval_episodes": 16}),
        ("toy_envs:Aim-v0", {"algo": "td3", "target_reward": -0.15, "eval_episodes": 16}),
        (
            "BitFlip-v0",
            {"algo": "dqn", "her": True, "env_kwargs": {"bits": 6}, "target_success": 1},
        ),
    ],
)
def test_learning_on_a_gpu(env, settings, train):
    result = train(env, workers=2, envs_per_worker=16, gpu_ids=[0], max_time=100, **settings)
    assert result.stop_reason.startswith("target")
    last = saved(result.last_model)
    tensors = [*last["weights"].values(), *last["optimizer"]["moments"].values()]
    assert {x.device.type for x in tensors} == {"cpu"}


@pytest.mark.parametrize("model", ["small", "rl-a3c"])
def test_a_gpu_workers_gradient_is_the_cpus(model, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = {"backend": "ale", "model": model, "envs_per_worker": 2, "momentum": 0}
    pairs = [worker_for("Pong-v5", gpu_ids=[gpu], bfloat16=False, **settings) for gpu in (0, -1)]
    assert [worker.algorithm.network.device.type for worker, _ in pairs] == ["cuda", "cpu"]
    for _ in range(4):
        rollout = collect(pairs[0][0])
        for worker, _ in pairs:
            update(worker, Rollout.join([rollout]) if worker is pairs[1][0] else rollout)
    on_gpu, on_cpu = (mean_gradient(worker) for worker, _ in pairs)
    assert on_gpu.device.type == "cpu" and on_cpu.any()
    assert (on_gpu - on_cpu).norm() < 0.02 * on_cpu.norm()


@pytest.mark.parametrize(
    ("algo", "gpus", "expected"), [("a3c", [0], 1), ("a3c", [-1], 0), ("impala", [0], 0)]
)
def test_only_learners_touch_a_gpu_and_only_a_named_one(algo, gpus, expected, train):
    from support import rows

    result = train("toy_envs:UsesCuda-v0", algo=algo, workers=1, gpu_ids=gpus)
    assert rows(result.log_dir, "train")[-1]["train_reward"] == 3 * expected
    assert result.best_reward == 0  # the tester stays on the CPU


def test_a_model_from_a_gpu_plays_with_and_without_one(train):
    model = train(workers=1, gpu_ids=[0], max_steps=2000).best_model
    command = sys.executable, ROOT / "test_runner.py", "--model", model, "-ne", 4
    without = finished(*command, env=environment(CUDA_VISIBLE_DEVICES=""))
    assert without.returncode == 0
    assert f"{a3c.evaluate(model, 4, gpu_id=0).mean:.2f}" in without.stdout
