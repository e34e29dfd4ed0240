import pytest
import torch

from a3c.config.settings import Settings
from a3c.policy.precision import training_precision

from support import collect, worker_for


@pytest.fixture
def instructions(monkeypatch):
    """Says whether the CPU has them. One that has not still computes bfloat16, slowly."""
    return lambda has: monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has)


@pytest.mark.parametrize(
    ("wanted", "has", "device", "precision"),
    [
        (True, True, "cpu", torch.bfloat16),
        (True, False, "cpu", torch.float32),
        (True, True, "cuda", torch.float32),
        (False, True, "cpu", torch.float32),
    ],
)
def test_bfloat16_is_used_only_where_it_is_wanted_and_fast(
    wanted, has, device, precision, instructions
):
    instructions(has)
    assert training_precision(Settings(bfloat16=wanted), torch.device(device)) == precision


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
def test_bfloat16_gives_nearly_the_plain_gradient(algo, instructions):
    instructions(True)
    torch.manual_seed(0)
    settings = {"algo": algo, "envs_per_worker": 4, "num_steps": 16, "lr": 0, "whiten": False}
    (fast, fast_model), (plain, plain_model) = (
        worker_for("Pong-v5", backend="ale", bfloat16=on, **settings) for on in (True, False)
    )
    for _ in range(4):
        rollout = collect(fast)
        for worker in (fast, plain):
            torch.manual_seed(0)
            worker.params.pull()
            worker.algorithm.update(rollout, worker.params, 0)
    assert fast_model.weights.dtype == torch.float32
    assert (fast_model.moments[0] - plain_model.moments[0]).norm() < 0.15 * plain_model.moments[
        0
    ].norm()
    for name, _ in fast.algorithm.network.named_parameters():
        ours, exact = (m.layout.view(m.moments[0], name) for m in (fast_model, plain_model))
        assert not torch.equal(ours, exact), name
        assert torch.cosine_similarity(ours.flatten(), exact.flatten(), 0, 1e-30) > 0.9, name
