import numpy as np
import pytest
import torch

import a3c
from a3c.algorithms.a3c import A3C
from a3c.experience.rollout import Extra
from a3c.policy.actor_critic import PREDICTION_DISCOUNTS, PREDICTIONS
from a3c.rules.reward_prediction import RewardPrediction

from support import collect, plan_for, saved, update, worker_for

GAMMAS = np.tile(PREDICTION_DISCOUNTS, 3)
SCRIPTED, PICTURES = "toy_envs:Scripted-v0", "toy_envs:Pictures"


def random_rollout(seed, **settings):
    """The rule, and a rollout with random rewards, ends, invalid rows and predictions."""
    settings = {"predict_rewards": True, "envs_per_worker": 5, "num_steps": 7} | settings
    worker, random = worker_for(SCRIPTED, **settings)[0], np.random.default_rng(seed)
    rollout = collect(worker)
    shape = rollout.rewards.shape
    rollout.rewards[:] = random.choice([-3, *[0] * 6, 0.5], shape)
    rollout.valid[:] = random.random(shape) > 0.1
    rollout.terminated[:] = (random.random(shape) < 0.2) | ~rollout.valid
    rollout.truncated[:] = random.random(shape) < 0.2
    rollout.extras["predictions"][:] = random.normal(size=(*shape, PREDICTIONS))
    (rule,) = (x for x in worker.algorithm.rules if isinstance(x, RewardPrediction))
    return rule, rollout


@pytest.mark.parametrize(("seed", "num_steps"), [(0, 7), (1, 7), (2, 1)])
def test_the_targets_are_lambda_returns_of_the_standardised_events(seed, num_steps):
    rule, rollout = random_rollout(seed, num_steps=num_steps)
    events = np.stack([rollout.rewards > 0, rollout.rewards < 0, rollout.terminated], 2)
    real, predictions = events[rollout.valid], rollout.extras["predictions"]
    usual_share = (rollout.rewards[rollout.valid] == 0).mean()
    events = (events - real.mean(0)) / real.std(0).clip(min=rule.min_std)
    events = (events * [usual_share, usual_share, 1]).repeat(2, 2)

    def target(t, env):
        now = events[t, env] * np.sqrt(1 - GAMMAS**2)
        if rollout.valid[t, env] and rollout.terminated[t, env]:
            return now
        if t == num_steps - 1 or rollout.truncated[t, env] or not rollout.valid[t, env]:
            return predictions[t, env]
        return now + GAMMAS * (0.1 * predictions[t + 1, env] + 0.9 * target(t + 1, env))

    expected = [target(t, env) for t in range(num_steps) for env in range(rollout.envs)]
    np.testing.assert_allclose(rule.prediction_targets(rollout), expected, atol=1e-5)


def test_the_rewards_units_and_offset_do_not_change_the_targets():
    (rule, rollout), (other, _) = random_rollout(0), random_rollout(0)
    scaled = rollout.with_rewards(rollout.rewards * 1e3 - 7e3)
    assert rule.prediction_targets(rollout).equal(other.prediction_targets(scaled))


def test_rewards_that_all_differ_leave_only_terminations_to_predict():
    rule, rollout = random_rollout(0, envs_per_worker=4)
    rollout.valid[:], rollout.extras["predictions"][:] = True, 0
    rollout.rewards[:] = np.random.default_rng(0).normal(size=rollout.rewards.shape)
    of_rewards, of_terminations = rule.prediction_targets(rollout).abs().split([4, 2], 1)
    assert of_rewards.max() < 1e-6 and of_terminations.max() > 1


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_the_head_learns_which_observation_comes_before_a_gain(algo):
    torch.manual_seed(0)
    worker, _ = worker_for("toy_envs:Sign", algo=algo, predict_rewards=True)
    for _ in range(12):
        rollout = collect(worker)
        is_gain = rollout.observations["observation"][:-1, :, 0] > 0.5
        rollout.rewards[:] = is_gain
        update(worker, rollout)
    gains = rollout.extras["predictions"][..., 0]
    assert np.corrcoef(gains.ravel(), is_gain.ravel())[0, 1] > 0.7


def test_an_idle_step_is_no_loss_and_a_final_prize_is_a_gain_though_rewards_are_centred():
    worker, _ = worker_for(PICTURES, envs_per_worker=4, num_steps=8)
    rollout = collect(worker)
    rollout.rewards[:] = 0
    rollout.rewards[3] = rollout.terminated[3] = 1
    update(worker, rollout)
    state = worker.weights.rule_state
    assert (state["gain_frequency"], state["loss_frequency"]) == (1 / 8, 0)


def test_a_subclass_with_extras_of_its_own_keeps_those_of_the_update():
    class Noting(A3C):
        extras = {"note": Extra()}  # noqa: RUF012

    worker, _ = worker_for(PICTURES, algo=Noting, envs_per_worker=2)
    assert collect(worker).extras.keys() == {"note", "log_probs", "predictions"}


@pytest.mark.parametrize("env", [PICTURES, "ALE/Pong-v5"])
def test_it_comes_with_the_default_network_for_images(env):
    def has_it(**settings):
        return RewardPrediction in plan_for(env, **settings).rules

    assert has_it() and has_it(algo="impala")
    assert not (has_it(model="small") or has_it(algo="dqn", model="pooled"))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["auto", "small"])
def test_a_loaded_model_keeps_its_network_with_or_without_the_head(train, model):
    first = train(PICTURES, model=model, max_steps=512).last_model
    second = train(PICTURES, algo="ppo", load=first, max_steps=512).last_model
    assert ("reward_head.weight" in saved(second)["weights"]) == (model == "auto")
    assert a3c.load(second).act(np.zeros((16, 16, 1), np.uint8))[0] in (0, 1)
