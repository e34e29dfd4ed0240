import pytest
import torch

from a3c.experience.rollout import Rollout
from a3c.policy.convolutions import Cnn, use_bfloat16

from support import collect, first_moments, mean_gradient, update, worker_for


@pytest.fixture
def instructions(monkeypatch):
    """Says whether the CPU has them. One that has not still computes bfloat16, slowly."""
    return lambda has: monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has)


@pytest.mark.parametrize(
    ("has", "device", "precision"),
    [(True, "cpu", torch.bfloat16), (False, "cpu", torch.float32), (True, "cuda", torch.float32)],
)
def test_bfloat16_is_used_only_where_it_is_fast(has, device, precision, instructions):
    instructions(has)
    use_bfloat16(cnn := Cnn("tiny", (40, 40, 3), 8), torch.device(device))
    assert cnn.precision == precision


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
def test_bfloat16_gives_nearly_the_plain_gradient(algo, instructions):
    instructions(True)
    torch.manual_seed(0)
    settings = {"algo": algo, "envs_per_worker": 4, "num_steps": 16, "lr": 0, "whiten": False}
    (fast, model), (plain, _) = (
        worker_for("Pong-v5", backend="ale", bfloat16=on, **settings) for on in (True, False)
    )
    for _ in range(4):
        rollout = collect(fast)
        for worker, given in ((fast, rollout), (plain, Rollout.join([rollout]))):
            torch.manual_seed(0)
            update(worker, given)
    assert model.weights.dtype == torch.float32
    assert (mean_gradient(fast) - mean_gradient(plain)).norm() < 0.15 * mean_gradient(plain).norm()
    for name, exact in first_moments(plain).items():
        ours = first_moments(fast)[name]
        assert not torch.equal(ours, exact), name
        assert torch.cosine_similarity(ours.flatten(), exact.flatten(), 0, 1e-30) > 0.9, name
