import copy
from multiprocessing.connection import wait

import pytest
import torch

from a3c import TrainingFailed
from a3c.optim.adaptive import EPSILON
from a3c.runtime.processes.child import Child, start_server

import toy_envs
from support import mean_gradient, plan_for, rows, worker_for

OPTIMIZERS = {
    "adam": ({}, lambda p: torch.optim.Adam(p, 0.01, eps=EPSILON)),
    "amsgrad": ({"amsgrad": True}, lambda p: torch.optim.Adam(p, 0.01, eps=EPSILON, amsgrad=True)),
    "rmsprop": ({"optimizer": "rmsprop"}, lambda p: torch.optim.RMSprop(p, 0.01, eps=EPSILON)),
}


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("shared", [True, False])
def test_two_processes_take_turns_as_torchs_optimizer_would(kind, shared):
    options, make_optimizer = OPTIMIZERS[kind]
    settings = {"workers": 2, "lr": 0.01, "momentum": 0.9, "max_grad_norm": 1e6}
    settings |= {"whiten": False, "decay_steps": None}
    plan = plan_for("CartPole-v1", shared_optimizer=shared, **settings, **options)
    network, state = plan.share()
    model = state.model
    expected = copy.deepcopy(network)
    references = [make_optimizer(expected.parameters()) for _ in range(2)]

    start_server()
    children = [Child("turns", toy_envs.take_turns, (plan, i), state) for i in range(2)]
    try:
        for turn in range(6):
            children[turn % 2].send(turn)
            assert wait([children[turn % 2].connection], 60)
            assert list(children[turn % 2].messages()) == [turn + 1]
            expected.zero_grad()
            toy_envs.fixed_loss(expected, turn).backward()
            references[0 if shared else turn % 2].step()
    finally:
        for child in children:
            child.kill()
    assert model.version == 6
    model.layout.bind(network, model.weights)
    torch.testing.assert_close(network.state_dict(), expected.state_dict())


def test_a_non_finite_gradient_never_reaches_the_shared_model():
    worker, model = worker_for("CartPole-v1")
    before, network = model.weights.clone(), worker.algorithm.network
    with pytest.raises(TrainingFailed, match="--lr"):
        for _ in range(100):
            worker.optimizer.step(network.actor.bias.sum() * torch.nan)
    assert torch.equal(model.weights, before)
    assert not mean_gradient(worker).any()
    assert (model.version, worker.optimizer.skipped) == (0, 50)


def test_gradients_are_clipped():
    worker, _ = worker_for("CartPole-v1", max_grad_norm=0.5, momentum=0)
    assert worker.optimizer.step(300 * worker.algorithm.network.critic.bias.sum()) == 300
    assert mean_gradient(worker).norm() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("schedule", "lr"),
    [({"anneal_steps": 600}, 0.55), ({"decay_steps": 100}, 0.5),
     ({"anneal_steps": 300, "decay_steps": 100}, 0.05), ({}, 1),
     ({"ramp_steps": 600, "decay_steps": 100}, 0.26), ({"ramp_steps": 200}, 1),
     ({"ramp_steps": 200, "workers": 3}, 0.52)],
)  # fmt: skip
def test_the_schedules_multiply(schedule, lr):
    worker, _ = worker_for("CartPole-v1", lr=1, **{"decay_steps": None} | schedule)
    worker.optimizer.steps = 300
    assert worker.optimizer.lr == pytest.approx(lr)


@pytest.mark.parametrize(("limit", "lr"), [(400, 0.5), (320, 0.125), (300, 0.05), (200, 0.05)])
def test_a_decaying_rate_falls_further_before_a_limit(limit, lr):
    for decay_steps, expected in ((100, lr), (None, 1)):
        worker, _ = worker_for("CartPole-v1", lr=1, decay_steps=decay_steps, max_steps=limit)
        worker.optimizer.steps = 300
        assert worker.optimizer.lr == pytest.approx(expected)


@pytest.mark.slow
def test_a_time_limit_reaches_the_workers_as_a_count_of_steps(train):
    result = train("CartPole-v1", workers=1, lr=0.01, max_time=3, eval_episodes=0)
    rates = [row["lr"] for row in rows(result.log_dir, "train") if "lr" in row]
    assert rates[-1] < 0.009 / (1 + result.steps / 200_000) ** 0.5
