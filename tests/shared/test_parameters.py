import copy
from multiprocessing.connection import wait

import pytest
import torch

from a3c import TrainingFailed
from a3c.policy.build import build_network
from a3c.policy.normalizer import Moments, RunningStatistics
from a3c.runtime import processes
from a3c.runtime.launch import build_model
from a3c.shared import optimizers
from a3c.shared.parameters import Parameters

import toy_envs
from support import plan_for, worker_for

EPSILON = optimizers.EPSILON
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
    plan = plan_for("CartPole-v1", shared_optimizer=shared, **settings, **options)
    network, model = build_model(plan)
    expected = copy.deepcopy(network)
    references = [make_optimizer(expected.parameters()) for _ in range(2)]

    processes.start_server()
    children = [processes.Child("turns", toy_envs.take_turns, (plan, i), model) for i in range(2)]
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
            worker.params.step(network.actor.bias.sum() * torch.nan)
    assert torch.equal(model.weights, before)
    assert not model.moments.any()
    assert (model.version, worker.params.skipped) == (0, 50)


def test_gradients_are_clipped():
    worker, model = worker_for("CartPole-v1", max_grad_norm=0.5, momentum=0)
    assert worker.params.step(300 * worker.algorithm.network.critic.bias.sum()) == 300
    assert model.moments[0].norm() == pytest.approx(0.5)


def test_statistics_are_shared():
    plan = plan_for("CartPole-v1", workers=2)
    model = build_model(plan)[1]
    networks = [build_network(plan.task, plan.settings) for _ in range(2)]
    first, second = (Parameters(x, model, plan.settings, i) for i, x in enumerate(networks))
    first.observe({"value_statistics": torch.tensor([1.0, 3.0])})
    second.observe({"value_statistics": torch.tensor([5.0, 7.0])})
    first.pull()
    assert networks[0].value_statistics.mean == 4
    assert networks[0].value_statistics.std == pytest.approx(5**0.5)


def test_running_statistics_equal_those_of_all_the_data():
    data = torch.randn(100, 3, generator=torch.Generator().manual_seed(0)) * 1e20 + 1e21
    statistics = RunningStatistics((3,), 1e-12)
    for batch in data.split(7):
        statistics.merge(Moments.of(batch))
    torch.testing.assert_close(statistics.mean, data.mean(0))
    torch.testing.assert_close(statistics.std, data.double().std(0, correction=0).float())


def test_a_target_network_is_one_shared_copy():
    worker, model = worker_for("CartPole-v1", algo="dqn")
    network = worker.algorithm.network
    model.layout.view(model.weights, "q.head.bias").fill_(1)
    worker.params.blend(network.q_target, network.q, 0.25)
    assert (model.layout.view(model.weights, "q_target.head.bias") == 0.25).all()


@pytest.mark.parametrize(
    ("schedule", "lr"),
    [({"anneal_steps": 600}, 0.55), ({"decay_steps": 100}, 0.5),
     ({"anneal_steps": 300, "decay_steps": 100}, 0.05), ({}, 1),
     ({"ramp_steps": 600, "decay_steps": 100}, 0.26), ({"ramp_steps": 200}, 1),
     ({"ramp_steps": 200, "workers": 3}, 0.52)],
)  # fmt: skip
def test_the_schedules_multiply(schedule, lr):
    worker, _ = worker_for("CartPole-v1", lr=1, **schedule)
    for steps in (100, 300):
        worker.params.follow_schedule(steps)
    assert worker.params.lr == pytest.approx(lr)
