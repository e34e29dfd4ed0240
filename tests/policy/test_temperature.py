"""--eval-temperature sharpens play, and leaves training alone."""

import pytest
import torch

from a3c.envs.spaces.observations import MASK
from a3c.models import library

from support import OLDER_PONG, plan_for, worker_for

ROWS = 4000


def test_play_follows_the_sharpened_probabilities_and_training_the_plain_ones():
    settings = {"eval_temperature": 0.5, "correlated_noise": False}
    algorithm = worker_for("CartPole-v1", **settings)[0].algorithm
    network, seen = algorithm.network, {"observation": torch.zeros(ROWS, 4)}
    network.actor.weight.data.zero_()
    network.actor.bias.data.copy_(torch.tensor([0.25, 0.75]).log())
    state = network.initial_state(ROWS)
    torch.manual_seed(0)

    assert network.assess(seen, state)["probabilities"][0].tolist() == pytest.approx([0.1, 0.9])
    assert network.act(seen, state, False)[0].float().mean() == pytest.approx(0.9, abs=0.02)
    explored = algorithm.explore(seen, state, 0).actions
    assert explored.float().mean() == pytest.approx(0.75, abs=0.02)


def test_an_illegal_action_stays_out_of_reach():
    network = plan_for("CartPole-v1", eval_temperature=100).new_network()
    seen = {"observation": torch.zeros(1, 4), MASK: torch.tensor([[False, True]])}
    assert network.assess(seen, network.initial_state(1))["probabilities"].tolist() == [[0, 1]]


def test_new_atari_models_are_sharpened_and_older_ones_play_as_before():
    older = library.open_model(OLDER_PONG)
    assert older.settings.flat["eval_temperature"] == 1
    assert plan_for("ALE/Breakout-v5").settings.flat["eval_temperature"] == 0.3
