import pytest
import torch

from a3c.compute.function import Compiler
from a3c.optim.transform import Update
from a3c.optim.whiten import Matrix, Whiten
from a3c.shared.memory import carve

from support import collect, saved, update, worker_for


class Whitener(Whiten):
    """On a state of its own, and called with a bare gradient."""

    def __init__(self, shape):
        super().__init__([Matrix("weight", shape, slice(None))])
        self.compiler = Compiler(None)
        self.state = {name: torch.from_numpy(x) for name, x in carve(self.fields()).items()}
        self.initialize()

    def __call__(self, gradient):
        super().__call__(Update(gradient, gradient.norm(), None, 1, 0))


def correlated(random, *shape):
    """Noise whose spread along each axis differs a hundredfold between directions."""
    mixers = [
        torch.linalg.qr(torch.randn(n, n, generator=random))[0] * torch.logspace(0, -2, n)
        for n in shape
    ]

    def draw():
        x = torch.randn(shape, generator=random)
        for axis, mixer in enumerate(mixers):
            x = (x.movedim(axis, -1) @ mixer.T).movedim(-1, axis)
        return x.flatten()

    return draw


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((6, 10), (6, 10)), ((4, 2, 3, 3), (4, 18)), ((2, 352), (2, 11, 32)), ((1, 9), (9,))],
)
def test_the_fast_path_equals_the_plain_kronecker_product(shape, axes):
    whiten, draw = Whitener(torch.Size(shape)), correlated(torch.Generator().manual_seed(0), *axes)
    for _ in range(80):
        gradient = draw()
        whiten(result := gradient.clone())
    matrix = torch.ones(1, 1, dtype=torch.float64)
    for covariance in (x for name, x in whiten.state.items() if "covariance" in name):
        damped = covariance.double() / covariance.diagonal().mean() + 0.01 * torch.eye(
            len(covariance)
        )
        variances, directions = torch.linalg.eigh(damped)
        matrix = torch.kron(matrix, directions @ variances.rsqrt().diag() @ directions.T)
    plain = (matrix @ gradient.double()).float()
    assert torch.allclose(result, plain * gradient.norm() / plain.norm(), atol=1e-3)


def test_the_strongest_direction_loses_most_of_its_share():
    whiten, draw = Whitener(torch.Size((8, 8))), correlated(torch.Generator().manual_seed(1), 8, 8)
    before = torch.stack([draw() for _ in range(600)])
    after = before.clone()
    for gradient in after:
        whiten(gradient)
    top = [torch.linalg.svdvals(x[100:])[0] ** 2 / x[100:].square().sum() for x in (before, after)]
    assert top[1] < top[0] / 4
    assert torch.allclose(before.norm(dim=1), after.norm(dim=1), rtol=1e-4)


@pytest.mark.parametrize(("age", "refreshes"), [(40, 12), (4000, 6), (8000, 3), (10**6, 3)])
def test_an_older_run_refreshes_less_often(age, refreshes):
    whiten, draw = Whitener(torch.Size((4, 4))), correlated(torch.Generator().manual_seed(3), 4, 4)
    whiten.state["steps"].fill_(age)
    roots = set()
    for _ in range(480):
        whiten(draw())
        roots.add(whiten.state["weight/root0"].numpy().tobytes())
    assert len(roots) - 1 == refreshes


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (2, 1009), (1009, 2), (2, 32 * 331)])
@pytest.mark.parametrize("scale", [0, 1e-30, 1e-11, 1, 1e9, 1e17])
def test_any_shape_and_scale_stays_finite_and_downhill(shape, scale):
    whiten, random = Whitener(torch.Size(shape)), torch.Generator().manual_seed(2)
    for _ in range(5):
        gradient = scale * torch.randn(shape, generator=random).flatten()
        whiten(result := gradient.clone())
        assert torch.isclose(result.double().norm(), gradient.double().norm(), rtol=1e-3, atol=0)
        assert result.double() @ gradient.double() >= 0


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_the_flag_changes_the_update(algo):
    weights = []
    for whiten in (False, False, True):
        torch.manual_seed(0)
        worker, model = worker_for("CartPole-v1", algo=algo, whiten=whiten, warmup_steps=0)
        for _ in range(12):
            update(worker, collect(worker))
        weights.append(model.weights.clone())
    assert torch.equal(weights[0], weights[1]) and not torch.allclose(weights[0], weights[2])


@pytest.mark.slow
def test_workers_share_one_whitener(train):
    optimizer = saved(train(workers=2, whiten=True, max_steps=4000).last_model)["optimizer"]
    counted = optimizer["whitening"]["critic.weight/steps"]
    assert 0.9 * optimizer["steps"]["all"] <= counted <= optimizer["steps"]["all"]
