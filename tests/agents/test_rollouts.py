"""Each agent is a row of a rollout, and gets the credit for its own actions."""

import numpy as np
import pytest
import torch
from agent_envs import HigherWins, Messenger, Relay, Shifts
from pettingzoo.test import api_test, parallel_api_test

from a3c.envs.roster import AGENT

from support import collect, update, worker_for

PLAIN = {"competitive": False, "stagger_episodes": False, "envs_per_worker": 3, "num_steps": 4}


@pytest.mark.filterwarnings("ignore")
def test_the_envs_of_these_tests_keep_the_api():
    api_test(Relay(), 100)
    parallel_api_test(Shifts(), 100)


@pytest.mark.parametrize(("env", "moves"), [(Relay, (3, 5, 2)), (Shifts, (3, 4, 5))])
def test_every_action_is_learned_once_with_all_the_reward_until_the_next(env, moves):
    worker, _ = worker_for(env, **PLAIN)
    rollouts = [collect(worker) for _ in range(12)]
    assert worker.link.steps == sum(x.valid.sum() for x in rollouts)
    for row in range(9):
        seat, seen = row % 3, []
        for rollout in rollouts:
            valid = rollout.valid[:, row]
            observed = rollout.observations["observation"][:-1, row][valid]
            is_last = observed[:, 1] == moves[seat] - 1
            assert (observed[:, 0] == seat).all()
            assert (rollout.rewards[valid, row] == 10 * rollout.actions[valid, row, 0] + 11).all()
            assert (rollout.ended[valid, row] == is_last).all()
            assert (rollout.terminated[valid, row] == (is_last & (seat != 2))).all()
            seen += observed[:, 1].tolist()
        assert len(seen) > 10 and seen == [i % moves[seat] for i in range(len(seen))]


@pytest.mark.parametrize("env", [Relay, Shifts])
def test_each_step_bootstraps_from_the_same_agents_next_observation(env):
    worker, _ = worker_for(env, **PLAIN, normalize_observations=False)
    network = worker.algorithm.network
    torch.nn.init.normal_(worker.weights.shared_network.members[0].critic.weight)
    for _ in range(6):
        rollout = collect(worker)
        following = {
            key: torch.tensor(x[:-1]).flatten(0, 1) for key, x in rollout.observations.items()
        }
        following["observation"][:, 1] += 1
        expected = network.value(following, torch.zeros(36, 0)).detach().view(4, 9).numpy()
        used = np.where(rollout.truncated, rollout.final_values, rollout.values[1:])
        goes_on = rollout.valid & ~rollout.terminated
        np.testing.assert_allclose(used[goes_on], expected[goes_on], atol=1e-4)
        # No trace runs on into a step that is not valid.
        is_cut = rollout.valid[:-1] & ~rollout.valid[1:]
        assert (rollout.terminated | rollout.truncated)[:-1][is_cut].all()


@pytest.mark.parametrize("env", [Relay, Shifts, Messenger])
def test_an_lstm_replays_each_agents_own_history(env):
    worker, _ = worker_for(env, **PLAIN, recurrent=True, hidden_size=8)
    for member in worker.weights.shared_network.members:
        torch.nn.init.normal_(member.actor.weight)
    for _ in range(6):
        batch = worker.algorithm.prepare(collect(worker))
        log_ratios = worker.algorithm.evaluate(batch).log_ratios
        assert log_ratios[slice(None) if batch.valid is None else batch.valid].abs().max() < 1e-5


def test_an_opponents_actions_are_not_learned_from_and_the_seats_rotate():
    worker, _ = worker_for(HigherWins, opponents="agent_envs:always_low", envs_per_worker=2)
    rollout = collect(worker)
    counts = rollout.valid.sum(0)
    assert counts.sum() == worker.link.report.ended and counts.min() >= counts.max() - 1
    assert (rollout.rewards == rollout.actions[..., 0])[rollout.valid].all()


def test_in_self_play_every_seat_is_learned_from():
    worker, _ = worker_for(HigherWins, opponents="self", envs_per_worker=2)
    rollout = collect(worker)
    assert rollout.valid.all() and not rollout.rewards.sum()


def test_a_policy_learns_only_from_its_own_agents():
    worker, _ = worker_for(Messenger, **PLAIN, central_critic=False)
    update(worker, collect(worker))
    speaker, mover = worker.weights.shared_network.members
    assert 1000 < speaker.normalizer.parts["vector"].mean < 1001
    assert mover.normalizer.parts["vector"].mean.sum() == pytest.approx(1)

    batch = worker.algorithm.prepare(collect(worker))
    of_speaker = batch._replace(valid=batch.inputs[AGENT][:, 0] > 0)
    loss = worker.algorithm.loss(of_speaker, torch.randn(24), torch.randn(24), _coefs(worker))[0]
    loss.backward()
    network = worker.algorithm.network
    assert network.members[0].actor.weight.grad.any() and not network.log_std.grad.any()
    assert not any(x.grad.any() for x in network.members[1].parameters() if x.grad is not None)


def _coefs(worker):
    return dict.fromkeys((rule.name for rule in worker.algorithm.rules), 1.0)


def test_the_length_limit_truncates_every_agent_in_the_game():
    worker, _ = worker_for(Relay, **PLAIN, max_episode_length=2)
    rollout = collect(worker)
    assert {(x.length, x.cut_short) for x in worker.link.report.recent} == {(2, True)}
    assert not rollout.terminated[rollout.valid].any() and rollout.ended[rollout.valid].any()
