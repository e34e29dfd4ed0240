"""What is learned depends on the mean of the rewards, and not on their units, offset or delay."""

import itertools

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformReward
from sim_envs import Slide

import a3c
from a3c.rules.measurements import idle_offset, measure

from harness.toy_tasks import Coasting, Gamble, Orchard, Thermostat
from support import collect, plan_for, rule_of, saved, update, worker_for

REPLAY = {"warmup_steps": 0, "batch_size": 32, "num_steps": 25, "updates_per_step": 0.02}


def weights_after_updates(env, algo, **settings):
    torch.manual_seed(0)
    settings |= {} if algo in ("a3c", "ppo", "impala") else REPLAY
    # Whitening would magnify the rounding by which the runs differ.
    worker, _ = worker_for(env, algo=algo, hidden_size=8, without="whitening", **settings)
    for _ in range(4):
        update(worker, collect(worker))
    assert worker.link.shared.model.version >= 3
    return torch.nn.utils.parameters_to_vector(worker.weights.shared_network.parameters())


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala", "dqn", "sac", "td3", "ddpg"])
def test_the_weights_depend_on_neither_the_rewards_units_nor_their_offset(algo):
    plain, *others = (
        weights_after_updates(lambda x=x: Thermostat(*x, continuous=algo != "dqn"), algo)
        for x in ((1, 0), (1e4, 0), (1e-4, 0), (1, 1000))
    )
    for weights in others:
        torch.testing.assert_close(weights, plain, atol=2e-3, rtol=0)


class EndsAt(gymnasium.Wrapper):
    """Terminates each episode, at these lengths in turn."""

    def __init__(self, env, *lengths):
        super().__init__(env)
        self.lengths = itertools.cycle(lengths)

    def reset(self, **keywords):
        self.left = next(self.lengths)
        return super().reset(**keywords)

    def step(self, action):
        observation, reward, _, _, info = super().step(action)
        self.left -= 1
        return observation, reward, not self.left, False, info


@pytest.mark.parametrize("algo", ["a3c", "ppo", "dqn", "sac"])
def test_nor_on_the_offset_if_every_episode_terminates_at_the_same_step(algo):
    first, *others = (
        weights_after_updates(lambda x=x: EndsAt(Thermostat(1, x, algo != "dqn"), 10), algo)
        for x in (-100, -1000, -5000)
    )
    for weights in others:
        torch.testing.assert_close(weights, first, atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    ("offset", "lengths", "idle"), [(1000, [5], 990), (1000, [5, 6], 0), (3, [5], 0)]
)
def test_an_offset_is_idle_only_if_it_is_large_and_no_episode_ends_early(offset, lengths, idle):
    worker, _ = worker_for(lambda: EndsAt(Thermostat(1, offset), *lengths))
    update(worker, collect(worker))
    assert idle_offset(worker.algorithm.context) == pytest.approx(idle, rel=0.01)


def test_the_count_bonus_does_not_grow_with_an_offset():
    def bonus(offset):
        torch.manual_seed(0)
        worker, _ = worker_for(
            lambda: TransformReward(gymnasium.make("Taxi-v4"), lambda x: x + offset)
        )
        return update(worker, collect(worker))["count_bonus"]

    assert 0 < bonus(1000) == pytest.approx(bonus(0))


class PaidSlide(Slide):
    def __init__(self, scale, offset):
        super().__init__()
        self.scale, self.offset = scale, offset

    def compute_reward(self, achieved, desired, info):
        return self.scale * (super().compute_reward(achieved, desired, info) / 2 - 1) + self.offset


@pytest.mark.parametrize("algo", ["ddpg", "sac"])
def test_nor_do_they_with_hindsight_whose_usual_rewards_are_left_alone(algo):
    plain = weights_after_updates(lambda: PaidSlide(1, 0), algo, her=True, normalize_rewards=False)
    for units in (1, 0), (1e4, 0), (1e-4, 0), (1, -1000):
        weights = weights_after_updates(lambda x=units: PaidSlide(*x), algo, her=True)
        torch.testing.assert_close(weights, plain, atol=2e-3, rtol=0)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_units_do_not_matter_where_episodes_terminate_either(algo):
    def cartpole(scale):
        return lambda: TransformReward(gymnasium.make("CartPole-v1"), lambda x: scale * x)

    plain, scaled = (weights_after_updates(cartpole(scale), algo) for scale in (1, 1000))
    torch.testing.assert_close(scaled, plain, atol=2e-3, rtol=0)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_centering_lowers_the_return_from_every_step_by_the_same_amount(gamma):
    worker, _ = worker_for("toy_envs:Scripted-v0", gamma=gamma, gae_lambda=1, num_steps=6)
    update(worker, rollout := collect(worker))
    centred = rule_of(worker, "reward-centering").rewards(rollout, gamma)
    raw, lowered = (worker.algorithm.estimate(x, torch.zeros(7, 8))[0] for x in (rollout, centred))
    offset = 1 / (1 - gamma * 2 / 3)  # a third of the steps terminate
    assert worker.weights.rule_state["value_offset"] == pytest.approx(offset)
    torch.testing.assert_close(lowered, raw - offset)


@pytest.mark.parametrize("settings", [{"algo": "ppo"}, {"algo": "dqn", "warmup_steps": 100}])
def test_a_loaded_policys_value_is_in_the_rewards_units(settings, train):
    keywords = {"reward": 500, "ending": "truncated"}
    run = train("toy_envs:Scripted-v0", env_kwargs=keywords, gamma=0.9, max_steps=400, **settings)
    assert a3c.load(run.last_model).value(np.float32([1])) == pytest.approx(5000, rel=0.05)


@pytest.mark.parametrize(
    ("algo", "rule"), [("ppo", "reward-centering"), ("dqn", "reward-normalization")]
)
def test_a_model_that_goes_on_without_centering_forgets_its_offset(algo, rule, train):
    settings = {"algo": algo, "env_kwargs": {"reward": 500}, "max_steps": 200}
    settings |= {"warmup_steps": 100} if algo == "dqn" else {}
    first = train("toy_envs:Scripted-v0", **settings).last_model
    second = train("toy_envs:Scripted-v0", load=first, without=rule, run_name="on", **settings)
    assert a3c.load(first).network.value_offset > 500
    network = a3c.load(second.last_model).network
    assert (network.value_offset, network.value_scale) == (0, 1)


def test_another_envs_rewards_are_measured_afresh(train):
    settings = {"algo": "dqn", "warmup_steps": 100}
    large = train(
        lambda scale: Thermostat(scale, 0, continuous=False), env_kwargs={"scale": 1e4}, **settings
    )
    small = train(lambda: Thermostat(1, 0, continuous=False), load=large.last_model, **settings)
    before, after = (a3c.load(x.last_model).network.value_scale for x in (large, small))
    assert after < before / 1000


def test_and_so_is_the_std_of_its_advantages(train):
    large = train(lambda scale: Thermostat(scale), env_kwargs={"scale": 1e4}, max_steps=600)
    plan = plan_for(env=lambda: Thermostat(), load=large.last_model)
    assert saved(large.last_model)["rules"]["advantage_std"] > 100
    assert plan.start.rules["advantage_std"] == 0


def test_advantages_that_are_not_finite_leave_the_running_std_as_it_was():
    worker, _ = worker_for("CartPole-v1", normalize_values=False)
    rule, rollout = rule_of(worker, "advantage-normalization"), collect(worker)
    worker.weights.rule_state["measured_steps"] = 10**5
    usual = torch.tensor([-5.0, 5.0]).repeat(64)
    for advantages in usual, usual * torch.nan:
        rule.advantages(advantages, rollout)
    assert rule.advantages(usual, rollout)[1] == pytest.approx(1)


def test_accumulated_rollouts_are_standardised_together_when_the_critics_scale_jumps():
    worker, _ = worker_for("CartPole-v1", workers=16)
    rule, rollout = rule_of(worker, "advantage-normalization"), collect(worker)
    worker.weights.rule_state["measured_steps"] = 10**5
    for scale in 1e8, 1:  # as at the first reward
        worker.weights.network.value_statistics.scale.fill_(scale)
        advantages = scale * torch.tensor([-5.0, 5.0]).repeat(rollout.rewards.size // 2)
        assert rule.advantages(advantages, rollout)[1] == pytest.approx(1)


def test_the_advantages_memory_may_be_longer_than_any_other():
    worker, _ = worker_for("CartPole-v1", normalize_values=False, advantage_memory=10**6)
    rule, rollout = rule_of(worker, "advantage-normalization"), collect(worker)
    state = worker.weights.rule_state
    state["measured_steps"], state["advantage_std"] = 10**7, 1
    measure(rollout, rule.context)
    rule.advantages(torch.tensor([-10.0, 10.0]).repeat(64), rollout)
    assert state["advantage_std"] ** 2 == pytest.approx(1 + 99 * 128 / 10**6)


def test_a_rare_reward_is_not_shrunk_with_its_rollout():
    worker, _ = worker_for("CartPole-v1", normalize_values=False)
    rule, rollout = rule_of(worker, "advantage-normalization"), collect(worker)
    worker.weights.rule_state["measured_steps"] = 10**5
    usual = torch.tensor([-1.0, 1.0]).repeat(64)
    for _ in range(50):
        rule.advantages(usual, rollout)
    rare = usual.index_fill(0, torch.tensor(0), 50)
    assert rule.advantages(rare, rollout)[0] > 40  # by its own rollout's std it would be 11


def test_the_returns_std_outlasts_a_stretch_with_no_reward():
    keywords = {"reward": 0, "ending": "truncated"}
    worker, _ = worker_for("toy_envs:Scripted-v0", env_kwargs=keywords, center_rewards=False, lr=0)
    statistics, rollout = worker.weights.shared_network.value_statistics, collect(worker)
    rollout.rewards[5] = 1
    update(worker, rollout)
    std = statistics.std.item()
    for _ in range(5):
        update(worker, collect(worker))
    assert statistics.std.item() == std > 0.1


def test_episodes_of_one_length_are_staggered_once_and_only_whole_ones_are_logged():
    keywords = {"length": 80, "ending": "truncated"}
    worker, _ = worker_for(
        "toy_envs:Scripted-v0", env_kwargs=keywords, num_steps=10, envs_per_worker=4
    )
    rollouts = [collect(worker) for _ in range(32)]
    for rollout in rollouts[15::8]:
        assert rollout.observations["observation"][-1, :, 0].tolist() == [0, 60, 40, 20]
    assert {(x.score, x.length) for x in worker.link.report.recent} == {(80, 80)}


def last_policy(env, algo, steps):
    settings = {"algo": algo, "max_steps": steps, "workers": 0, "eval_episodes": 0}
    return a3c.load(a3c.train(env, **settings).last_model)


@pytest.mark.slow
@pytest.mark.parametrize(("rewards", "gambles"), [((0, 200), True), ((2, -200), False)])
def test_the_action_with_the_higher_mean_wins_however_rare_its_outcome(rewards, gambles):
    policy = last_policy(lambda: Gamble(*rewards), "a3c", 60_000)
    actions = policy.act(np.random.default_rng(0).random((200, 2), np.float32), batch=True)[0]
    assert (actions == gambles).mean() >= 0.9


@pytest.mark.slow
def test_a_reward_that_comes_a_hundred_steps_late_is_found():
    policy = last_policy(Orchard, "ppo", 160_000)
    assert policy.act(np.float32([[5], [50], [150]]), batch=True)[0].all()


@pytest.mark.slow
def test_novelty_does_not_outweigh_a_cost_on_actions_at_the_end():
    policy = last_policy(Coasting, "ppo", 40_000)
    assert np.abs(policy.act(np.float32([[-1], [0], [1]]), batch=True)[0]).max() < 0.4
