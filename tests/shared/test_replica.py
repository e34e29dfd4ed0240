import math

import pytest
import torch

from a3c.policy.normalizer import Moments, RunningStatistics
from a3c.shared.communicator import Communicator
from a3c.shared.model import RuleState
from a3c.shared.replica import Replica

from support import plan_for, worker_for


@pytest.mark.slow
def test_statistics_are_shared():
    plan = plan_for("CartPole-v1", workers=2)
    model = plan.share()[1].model
    networks = [plan.new_network() for _ in range(2)]
    first, second = (Replica(x, model, Communicator()) for x in networks)
    first.update_statistics({"value_statistics": torch.tensor([1.0, 3.0])})
    second.update_statistics({"value_statistics": torch.tensor([5.0, 7.0])})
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
    worker.weights.soft_update(network.q_target, network.q, 0.25)
    assert (model.layout.view(model.weights, "q_target.head.bias") == 0.25).all()


@pytest.mark.parametrize("value", [math.nan, -math.inf, 1e39])
def test_the_rules_state_stays_finite(value):
    state = RuleState(["mean"], torch.ones(3))
    state["mean"] = value
    assert state["mean"] == 1
