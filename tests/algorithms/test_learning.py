"""Each algorithm learns something small. One process and a fixed seed make these repeatable."""

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import a3c
from a3c import torch_internals
from a3c.experience.rollout import Rollout
from a3c.policy.distributions import Categorical, Gaussian

from support import collect, mean_gradient, rows, saved, update, worker_for


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala", "dqn"])
def test_cartpole(algo, train):
    result = train(algo=algo, envs_per_worker=16, target_reward=150, max_steps="100k")
    assert result.stop_reason == "target_reward"


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala", "ddpg", "td3", "sac"])
def test_continuous_actions(algo, train):
    settings = {"warmup_steps": 100, "hidden_size": 32, "eval_episodes": 16}
    result = train("toy_envs:Aim-v0", algo=algo, target_reward=-0.15, max_steps="30k", **settings)
    assert result.stop_reason == "target_reward"


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "dqn"])
def test_two_hogwild_workers_learn(algo, train):
    settings = {"target_reward": 150, "eval_episodes": 16}  # a poor policy can have two lucky games
    result = train(algo=algo, workers=2, envs_per_worker=16, max_steps="600k", **settings)
    assert result.stop_reason == "target_reward"
    assert a3c.evaluate(result.best_model, 10).mean > 60  # random play scores 22


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ddpg", "td3", "sac"])
def test_a_late_reward_reaches_the_action_that_earned_it(algo, train):
    settings = {"warmup_steps": 300, "hidden_size": 32, "gamma": 0.8, "polyak": 0.05}
    result = train(
        "toy_envs:Delayed-v0", algo=algo, max_steps=1500, updates_per_step=0.75, **settings
    )
    network = a3c.load(result.last_model).network
    start = network.normalizer({"observation": torch.zeros(2, 2)})
    values = network.critic(start, torch.tensor([[0.5], [-0.5]])).mean(0)
    good, bad = network.in_reward_units(values).tolist()
    assert good - bad == pytest.approx(0.8**2, abs=0.15)
    assert a3c.evaluate(result.last_model, 1).mean > -0.2


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala"])
def test_an_lstm_remembers(algo, train):
    settings = {"algo": algo, "envs_per_worker": 16, "eval_episodes": 32, "target_reward": 1}
    assert train("Recall-v0", recurrent=True, max_steps="60k", **settings).best_reward == 1


@pytest.mark.slow
def test_an_mlp_does_not(train):
    result = train("Recall-v0", envs_per_worker=16, max_steps="20k")
    assert abs(a3c.evaluate(result.last_model, 200).mean) < 0.3


@pytest.mark.slow
def test_hindsight_solves_bit_flipping(train):
    settings = {"env_kwargs": {"bits": 8}, "eval_episodes": 20, "target_success": 0.9}
    result = train("BitFlip-v0", algo="dqn", her=True, max_steps="40k", **settings)
    assert result.stop_reason == "target_success"
    assert rows(result.log_dir, "test")[-1]["success_rate"] >= 0.9
    assert a3c.evaluate(result.best_model, 20).success_rate > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gymnasium", "envpool"])
def test_fetch_trains_with_hindsight(backend, train):
    settings = {"envs_per_worker": 1, "eval_episodes": 1, "warmup_steps": 50, "max_steps": 100}
    result = train("FetchReach-v4", algo="sac", her="final", backend=backend, **settings)
    assert saved(result.last_model)["optimizer"]["steps"]["temperature"] > 0
    # Fetch pays -1 for each of its 50 steps away from the goal, and success is the last step's.
    for row in rows(result.log_dir, "test"):
        assert row["length_mean"] == 50 and -50 + row["success_rate"] <= row["reward_mean"] <= 0
    assert [row["q_mean"] for row in rows(result.log_dir, "train") if "q_mean" in row][-1] < 0


@pytest.mark.parametrize(("algo", "steps"), [("a3c", 1), ("impala", 1), ("ppo", 6)])
def test_gradient_steps_for_each_rollout(algo, steps):
    worker, model = worker_for("CartPole-v1", algo=algo, epochs=3, minibatches=2)
    for _ in range(3):
        update(worker, collect(worker))
    assert model.version == 2 * steps  # the first rollout only sets the statistics


def test_the_squashed_gaussian_has_the_right_density():
    torch.manual_seed(0)
    mean, log_std = torch.randn(50, 3).double(), torch.randn(50, 3).double() / 4
    actions, log_probs = Gaussian(mean, log_std).sample_squashed(torch.randn_like(mean))
    reference = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_probs, reference.log_prob(actions).sum(1))
    assert Gaussian(mean + 50, log_std).sample_squashed(torch.randn_like(mean))[1].isfinite().all()


def test_choices_of_unequal_size_follow_their_probabilities():
    torch.manual_seed(0)
    probabilities = torch.tensor([0.2, 0.8, 0.1, 0.3, 0.6])
    choices = Categorical(probabilities.log().expand(20_000, 5), [2, 3])
    shares = torch.cat([column.bincount() for column in choices.sample().T]) / 20_000
    torch.testing.assert_close(shares, probabilities, atol=0.015, rtol=0)
    torch.testing.assert_close(choices.entropy()[0], -(probabilities * probabilities.log()).sum())


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize(("model", "convolutions"), [("tiny", 2), ("pooled", 3)])
def test_reusing_the_acting_pass_gives_the_plain_gradient(
    model, convolutions, recurrent, monkeypatch
):
    settings = {
        "model": model,
        "backend": "ale",
        "envs_per_worker": 2,
        "max_episode_length": 5,
        "recurrent": recurrent,
    }
    torch.manual_seed(0)
    fast, plain = (worker_for("Pong-v5", **settings)[0] for _ in range(2))
    recalls, backward = [], torch_internals.convolution_backward
    monkeypatch.setattr(
        torch_internals, "convolution_backward", lambda *x: recalls.append(1) or backward(*x)
    )
    for _ in range(3):
        rollout = collect(fast)
        rollout.rewards[::2] = 1  # or the gradient would be little but rounding
        update(fast, rollout)
        update(plain, Rollout.join([rollout]))  # a copy holds no activations
    assert len(recalls) == 2 * convolutions
    assert (mean_gradient(fast) - mean_gradient(plain)).norm() < 1e-3 * mean_gradient(plain).norm()


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"algo": "ppo", "advantage": "vtrace"}, {"algo": "dqn"}])
def test_what_tolerates_lag_learns_behind_a_queue(settings, train):
    limits = {"target_reward": 150, "max_steps": "600k", "envs_per_worker": 16}
    result = train(workers=2, topology="actor-learner", **limits, **settings)
    assert result.stop_reason == "target_reward"
