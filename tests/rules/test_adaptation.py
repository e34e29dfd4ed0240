"""The rules by which the actor-critics adapt to an env."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
from a3c.models.checkpoint import load_checkpoint
from a3c.policy.distributions import Categorical
from a3c.rules.base import Update
from a3c.rules.correlated_noise import NoiseHolder
from a3c.rules.measurements import measure

from support import ROOT, collect, rule_of, worker_for


def learn(env, rollouts, **settings):
    """The last rollout's figures, and the worker's weights."""
    torch.manual_seed(0)
    worker, _ = worker_for(env, **settings)
    for _ in range(rollouts):
        worker.link.report.take_means()
        worker.learn(collect(worker), worker.link.steps)
    return worker.link.report.take_means(), worker.weights


def test_the_barrier_by_hand():
    probabilities = torch.tensor([[0.5, 0.25, 0.25], [0.1, 0.9, 0.5]])
    mask = torch.tensor([[True, True, True], [True, True, False]])
    barrier = Categorical(probabilities.log(), [3], mask).barrier(1.2)
    # The second action's mean of 0.575 is above the floor of 1.2 / 3.
    expected = -(2 * math.log(0.3) + 2 * math.log(0.4) + math.log(0.25)) / 5
    assert barrier.item() == pytest.approx(expected)


def test_the_barrier_pushes_as_hard_however_rare_an_action_is():
    logits = torch.tensor([[0.0, -30.0]], requires_grad=True)
    Categorical(logits, [2]).barrier(0.2).backward()
    assert logits.grad[0].tolist() == pytest.approx([0.5, -0.5])


def test_the_barrier_leaves_actions_above_its_floor_alone():
    logits = torch.tensor([[0.89, 0.11]]).log().requires_grad_()
    Categorical(logits, [2]).barrier(0.2).backward()
    assert not logits.grad.any()


def test_the_barrier_ends_well_before_the_run_does():
    worker, _ = worker_for("CartPole-v1", max_steps=1000)
    for steps, is_on in (500, True), (700, False):
        worker.optimizer.steps = steps
        assert bool(rule_of(worker, "log-barrier").loss_coef()) == is_on


@pytest.mark.parametrize(("exponent", "kept"), [(None, 0), (3.0, 0.26), (1.5, 0.9)])
def test_held_noise_lasts_and_keeps_its_std(exponent, kept):
    noise, random = NoiseHolder(0), torch.manual_seed(0)
    steps = [noise.hold(torch.randn(64, 2, generator=random), exponent) for _ in range(600)]
    steps = torch.stack(steps)
    assert (steps[1:] == steps[:-1]).float().mean() == pytest.approx(kept, abs=0.02)
    assert steps.std() == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_the_policy_slows_to_the_kl_limit_and_the_critic_does_not():
    free, _ = learn("Pendulum-v1", 30, algo="ppo", epochs=2, max_kl=10)
    held, _ = learn("Pendulum-v1", 30, algo="ppo", epochs=2, max_kl=1e-4)
    assert free["policy_lr"] == pytest.approx(free["lr"])
    assert held["policy_lr"] < 0.2 * held["lr"]
    assert held["approx_kl"] < 0.3 * free["approx_kl"]
    assert held["explained_variance"] > 0.3


@pytest.mark.parametrize(
    ("settings", "explained", "trace"),
    [
        ({}, -1, 3),
        ({}, math.nan, 3),
        ({}, 0.5, (3 + 100 / 3) / 2),
        ({}, 1, 100 / 3),
        ({"gae_lambda": 0.9}, 0, 10),
        ({"gae_lambda": 1, "adaptive_lambda": True}, 1, 200),
        ({"gae_lambda": 0.5, "adaptive_lambda": True}, 0, 2),
    ],
)
def test_traces_grow_with_what_the_critic_explains(settings, explained, trace):
    worker, _ = worker_for("ALE/Pong-v5", envs_per_worker=1, **settings)
    gae_lambda = worker.algorithm.settings.gae_lambda
    if rule := rule_of(worker, "adaptive-lambda"):
        for _ in range(400):
            rule.after_update(Update(None, 0, {"explained_variance": explained}, None))
        gae_lambda = rule.gae_lambda(gae_lambda)
    assert gae_lambda == pytest.approx(1 - 1 / trace)


@pytest.mark.slow
def test_a_run_learns_from_the_traces_that_it_logs():
    figures, _ = learn("Pendulum-v1", 40, adaptive_lambda=True)
    assert 0.8 < figures["gae_lambda"] < 0.95
    worker, _ = worker_for("Pendulum-v1", adaptive_lambda=True)
    rollout = collect(worker)
    values = torch.zeros(rollout.length + 1, rollout.envs)
    weights = (2 / 3 * (1 - 1 / 40)) ** np.arange(rollout.length)
    assert worker.algorithm.estimate(rollout, values)[1][0] == pytest.approx(
        weights @ rollout.rewards, rel=1e-4
    )


@pytest.mark.slow
def test_the_sparse_phase_lasts_until_episodes_are_informative():
    assert learn("MountainCar-v0", 15, lr=0)[1].rule_state["informative_episodes"] == 0
    assert learn("CartPole-v1", 15, lr=0)[1].rule_state["informative_episodes"] >= 32


def test_the_std_in_the_sparse_phase_shrinks_only_slowly():
    worker, _ = worker_for("MountainCarContinuous-v0", initial_std=0.2)
    log_std = worker.weights.shared_network.log_std.data.fill_(-9)
    worker.learn(collect(worker), 150_000)
    assert log_std.exp().item() == pytest.approx(0.1)


@pytest.mark.slow
def test_the_noise_is_halved_where_no_episode_terminates():
    _, weights = learn("Pendulum-v1", 30, lr=0)
    assert weights.shared_network.log_std.exp().item() == pytest.approx(0.3)


def shaped_ones(worker, rollout):
    """What the exploration rules make of advantages of 1."""
    advantages = torch.ones(rollout.rewards.size)
    if rule := rule_of(worker, "novelty-advantages"):
        advantages = rule.advantages(advantages, rollout)
    return advantages.view(rollout.rewards.shape)


def shaped(env, found=0, intrinsic=1, **settings):
    """A rollout, and what advantages of 1 become."""
    worker, _ = worker_for(env, **{"num_steps": 32} | settings)
    worker.learn(collect(worker), 0)
    rollout, state = collect(worker), worker.weights.rule_state
    state["informative_episodes"], state["allows_intrinsic_rewards"] = found, intrinsic
    return rollout, shaped_ones(worker, rollout)


def test_novelty_spares_a_cloned_model_and_a_rollout_with_a_reward_signal():
    assert shaped("MountainCar-v0", intrinsic=0)[1].unique() == 1
    assert shaped("CartPole-v1", found=1)[1].unique() == 1


def test_falling_into_pits_does_not_end_the_sparse_phase():
    pits = {"desc": ["SH", "HG"], "is_slippery": False}
    state = learn("FrozenLake-v1", 3, env_kwargs=pits)[1].rule_state
    assert state["termination_rate"] > 0.2 and state["informative_episodes"] == 0


@pytest.mark.parametrize("env", ["MountainCar-v0", "MountainCarContinuous-v0"])
def test_while_rewards_give_no_signal_a_push_along_the_velocity_is_favoured(env):
    rollout, advantages = shaped(env)
    (observations,) = rollout.observations.values()
    pushes = rollout.actions[..., 0] - (env == "MountainCar-v0")
    along = torch.from_numpy(pushes * observations[:-1, :, 1] > 0)
    assert advantages[along].mean() > advantages[~along].mean() + 0.2
    assert shaped(env, found=32)[1].unique() == 1


def test_discrete_inputs_give_no_novelty():
    assert shaped("CliffWalking-v1", num_steps=1, envs_per_worker=1)[1].unique() == 1


@pytest.mark.parametrize("env", ["FrozenLake-v1", "MiniGrid-Empty-5x5-v0"])
def test_a_rare_observation_pays_once_an_episode_in_the_units_of_the_rewards(env):
    worker, _ = worker_for(env, num_steps=48, envs_per_worker=1)
    rollout = collect(worker)
    for x in rollout.observations.values():
        x[:] = x[0]
    views = max(rollout.observations.values(), key=np.size).reshape(49, -1)
    views[[11, 12, 31], -1] = 9  # a sixteenth of the steps
    rollout.rewards[:], rollout.ended[:] = 0, False
    rollout.rewards[20], rollout.ended[20] = -200, True
    measure(rollout, worker.algorithm.context)
    bonus = rule_of(worker, "count-bonus").rewards(rollout, 0.9).rewards - rollout.rewards
    assert {step: bonus[step, 0] for step in bonus.nonzero()[0]} == pytest.approx({10: 3, 30: 3})


def test_no_bonus_is_paid_after_the_sparse_phase_or_to_a_cloned_model():
    for field, value in ("informative_episodes", 32), ("allows_intrinsic_rewards", 0):
        worker, _ = worker_for("FrozenLake8x8-v1")
        rollout, bonus = collect(worker), rule_of(worker, "count-bonus")
        assert bonus.rewards(rollout, 0.9).rewards.sum() > rollout.rewards.sum()
        worker.weights.rule_state[field] = value
        assert bonus.rewards(rollout, 0.9) is rollout


def test_a_model_from_before_the_exploration_rules_gets_no_intrinsic_rewards():
    model = ROOT / "tests/fixtures/format-1/trained_models/cartpole/last.pt"
    assert load_checkpoint(model).rules == {"allows_intrinsic_rewards": 0}


def test_dense_rewards_end_the_sparse_phase_at_once_and_a_cost_on_actions_never():
    assert learn("Pendulum-v1", 1)[1].rule_state["informative_episodes"] >= 32
    assert learn("MountainCarContinuous-v0", 3, lr=0)[1].rule_state["informative_episodes"] == 0


class Thrift(gym.Env):
    """Pays for small actions, and `weight` times for staying near 0."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, weight):
        self.weight = weight

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1, 1).astype(np.float32), 0
        return self.x, {}

    def step(self, action):
        self.x, self.steps = self.x + 0.05 * action, self.steps + 1
        cost = action @ action + self.weight * self.x @ self.x
        return self.x, -float(cost), False, self.steps == 100, {}


@pytest.mark.parametrize(("weight", "tells"), [(0.001, True), (0, False)])
def test_a_faint_reward_beside_a_cost_on_actions_ends_the_sparse_phase(weight, tells):
    assert (learn(lambda: Thrift(weight), 1)[1].rule_state["informative_episodes"] >= 32) == tells


def test_rewards_take_over_from_novelty_halfway_to_a_limit():
    worker, _ = worker_for(lambda: Thrift(0))
    rollout = collect(worker)
    worker.optimizer._state.schedule.expect_end(1000)
    for worker.optimizer.steps, by_rewards in (500, False), (501, True):
        assert bool((shaped_ones(worker, rollout) == 1).all()) == by_rewards


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "target"), [("MountainCar-v0", -150), ("MountainCarContinuous-v0", 80)]
)
def test_sparse_rewards_are_found_with_no_flags_and_no_name(env, target):
    settings = {"target_reward": target, "max_steps": 200_000, "eval_every_steps": 10_000}
    result = a3c.train(lambda: gym.make(env), algo="ppo", workers=0, **settings)
    assert result.stop_reason == "target_reward"


@pytest.mark.slow
@pytest.mark.parametrize(("env", "is_kept"), [("CartPole-v1", True), ("CartPole-v0", False)])
def test_a_model_loaded_on_another_env_starts_a_new_sparse_phase(env, is_kept, train):
    model = train(max_steps=1500).last_model
    old, new = load_checkpoint(model).rules, worker_for(env, load=model)[0].weights.rule_state
    assert old["informative_episodes"] >= 32 and new["lr_multiplier"] == old["lr_multiplier"]
    for name in ("informative_episodes", "termination_rate"):
        assert new[name] == (old[name] if is_kept else 0)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_lambda(train):
    model = train("Pendulum-v1", adaptive_lambda=True, max_steps=2500).last_model
    explained = load_checkpoint(model).rules["explained_variance"]
    rule = rule_of(
        worker_for("Pendulum-v1", load=model, adaptive_lambda=True)[0], "adaptive-lambda"
    )
    assert explained > 0.1 and rule.gae_lambda(0.95) == pytest.approx(1 - 1 / (3 + 17 * explained))
