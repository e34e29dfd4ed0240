"""Gradient accumulation, with workers that the test drives by hand."""

import pytest
import torch

from a3c.runtime.worker import Worker
from a3c.shared.communicator import Communicator

from support import IdleLink, mean_gradient, plan_for


def workers_of(count, **settings):
    plan = plan_for("CartPole-v1", workers=count, momentum=0, max_grad_norm=1e6, **settings)
    shared = plan.share()[1]
    link = IdleLink(shared)
    return [Worker(plan, shared, link, i, i, Communicator()) for i in range(count)], shared.model


def step(worker, slope):
    worker.optimizer.step(slope * worker.algorithm.network.critic.bias.sum())


def test_whoever_completes_the_sum_writes_its_mean():
    workers, model = workers_of(24)
    before = model.weights.clone()
    for worker, slope in zip(workers, (1, 2), strict=False):
        step(worker, slope)
    assert torch.equal(model.weights, before)
    step(workers[2], 6)
    assert (model.version, mean_gradient(workers[0]).sum()) == (1, 3)
    for _ in range(3):  # the others may all be dead
        step(workers[5], 10)
    assert (model.version, mean_gradient(workers[0]).sum()) == (2, 10)


def test_a_non_finite_gradient_stays_out_of_the_sum():
    workers, model = workers_of(16)
    for slope in (1, torch.nan, 3):
        step(workers[0], slope)
    assert (model.version, mean_gradient(workers[0]).sum()) == (1, 2)


def test_staleness_counts_only_others_writes_since_the_pull():
    (first, second), _ = workers_of(2)
    for worker in (first, first, first, second):
        step(worker, 1)
    assert (first.optimizer.take_staleness(), second.optimizer.take_staleness()) == (0, 3)
    second.weights.pull()
    step(first, 1)
    step(second, 1)
    assert (first.optimizer.take_staleness(), second.optimizer.take_staleness()) == (1, 1)


@pytest.mark.slow
def test_a_target_network_moves_once_for_each_update():
    workers, model = workers_of(16, algo="dqn")
    network = workers[0].algorithm.network
    model.layout.view(model.weights, "q.head.bias").fill_(1)
    for _ in range(model.accumulation_size):
        workers[0].weights.soft_update(network.q_target, network.q, 0.01)
    moved = model.layout.view(model.weights, "q_target.head.bias")
    assert model.accumulation_size > 1 and moved.tolist() == pytest.approx([0.01] * 3, rel=0.01)
