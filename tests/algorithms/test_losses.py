"""Each algorithm's losses against values worked by hand, on networks with constant outputs."""

import math

import numpy as np
import pytest
import torch

from a3c.optim.optimizer import Optimizer

from support import collect, update, worker_for

LN2 = math.log(2)


def constant_worker(env, outputs, **settings):
    """Reward 1 at each step, gamma 0.9, no learning, and layers that give only their bias."""
    plain = {"gamma": 0.9, "lr": 0, "normalize_observations": False, "envs_per_worker": 1}
    plain["without"] = ["reward-centering", "reward-normalization", "squared-error"]
    worker, model = worker_for(f"toy_envs:{env}-v0", **plain | settings)
    for layer, bias in outputs.items():
        model.layout.view(model.weights, f"{layer}.weight").zero_()
        model.layout.view(model.weights, f"{layer}.bias").copy_(torch.tensor(bias))
    return worker


def actor_critic_losses(ratios, value=0.0, **settings):
    """Two steps of a policy that is even between two actions, with these probability ratios."""
    raw = {"normalize_values": False, "normalize_advantages": False, "tau": 1, "num_steps": 2}
    worker = constant_worker("Scripted", {"actor": [0, 0], "critic": [value]}, **raw | settings)
    rollout = collect(worker)
    rollout.extras["log_probs"][:, 0] = np.log(0.5 / np.array(ratios))
    return update(worker, rollout)


def test_a3c():
    # Returns 1 + 0.9 + 0.81 * 2 and 1 + 0.9 * 2, less the value of 2.
    losses = actor_critic_losses([1, 1], value=2.0, algo="a3c")
    assert losses["policy_loss"] == pytest.approx(LN2 * (1.52 + 0.8) / 2)
    assert losses["value_loss"] == pytest.approx(0.5 * (1.52**2 + 0.8**2) / 2)
    assert losses["entropy"] == pytest.approx(LN2)


def test_the_step_is_on_the_weighted_sum(monkeypatch):
    stepped = []
    monkeypatch.setattr(Optimizer, "backward", lambda self, loss, _: stepped.append(loss.item()))
    losses = actor_critic_losses(
        [1, 1], algo="a3c", value_coef=0.3, entropy_coef=0.2, barrier_coef=0.4, decay_steps=None
    )
    total = losses["policy_loss"] + 0.3 * losses["value_loss"] - 0.2 * LN2 - 0.4 * math.log(0.1)
    assert stepped == [pytest.approx(total)]


@pytest.mark.parametrize(
    ("reward", "ratios", "kept"),
    [(1, [2, 0.5], [1.2, 0.5]), (-1, [2, 0.5], [2, 0.8]), (1, [1.1, 0.9], [1.1, 0.9])],
)
def test_ppo_clips_only_what_would_gain(reward, ratios, kept):
    settings = {"algo": "ppo", "epochs": 2, "minibatches": 1, "env_kwargs": {"reward": reward}}
    losses = actor_critic_losses(ratios, **settings)
    assert losses["policy_loss"] == pytest.approx(-reward * (1.9 * kept[0] + kept[1]) / 2)
    assert losses["clip_fraction"] == (ratios[0] == 2)


@pytest.mark.parametrize(
    ("ratios", "vtrace", "targets"),
    [
        ([0.5, 0.25], True, [0.5 * (1 + 0.9 * 0.25), 0.25]),
        ([2, 0.5], True, [1 + 0.9 * 0.5, 0.5]),  # ratios above 1 are cut
        ([0.5, 0.25], False, [1.9, 1]),
    ],
)
def test_impala_corrects_for_the_actors_policy(ratios, vtrace, targets):
    losses = actor_critic_losses(ratios, algo="impala", vtrace=vtrace)
    # With values of 0, the advantages equal the targets.
    assert losses["policy_loss"] == pytest.approx(LN2 * np.mean(targets))
    assert losses["value_loss"] == pytest.approx(0.5 * np.mean(np.square(targets)))
    assert losses["importance_ratio"] == pytest.approx(np.mean(ratios))


def test_vtrace_and_clipping_combine():
    losses = actor_critic_losses([2, 0.5], algo="ppo", advantage="vtrace", epochs=2, minibatches=1)
    assert losses["policy_loss"] == pytest.approx(-(1.2 * (1 + 0.9 * 0.5) + 0.5 * 0.5) / 2)


def off_policy_losses(env, outputs, **settings):
    """One update on steps that were cut by a time limit, so that each bootstraps."""
    kwargs = {"length": 1, "ending": "truncated"}
    once = {"num_steps": 4, "updates_per_step": 0.25, "warmup_steps": 0, "n_step": 1}
    worker = constant_worker(env, outputs, env_kwargs=kwargs, **once | settings)
    rollout = collect(worker)
    rollout.actions[:] = 0
    return update(worker, rollout)


def test_double_q_lets_one_network_choose_and_the_other_judge():
    # A state value and two advantages: Q is (1, 3), and the target network's is (7, 5).
    losses = off_policy_losses(
        "Scripted", {"q.head": [2, -1, 1], "q_target.head": [6, 1, -1]}, algo="dqn"
    )
    assert losses["q_mean"] == pytest.approx(1)
    assert losses["value_loss"] == pytest.approx((1 + 0.9 * 5) - 1 - 0.5)  # Huber's


def critics(online, target):
    named = {"critic": online, "critic_target": target}
    return {f"{name}.estimates.{i}.1": [x] for name in named for i, x in enumerate(named[name])}


@pytest.mark.parametrize("target", [(3, 5), (5, 3)])
def test_td3_bootstraps_from_the_lower_twin(target):
    losses = off_policy_losses("Steered", critics((2, 1), target), algo="td3")
    assert losses["value_loss"] == pytest.approx(((3.7 - 2) ** 2 + (3.7 - 1) ** 2) / 2)
    assert losses["policy_loss"] == pytest.approx(-2)  # the first critic's


def test_ddpg_has_one_critic():
    losses = off_policy_losses("Steered", critics([2], [5]), algo="ddpg")
    assert losses["value_loss"] == pytest.approx((5.5 - 2) ** 2)


@pytest.mark.parametrize("target", [(3, 5), (5, 3)])
def test_sac_adds_the_entropy_to_the_lower_twin(target, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    outputs = critics((2, 1), target) | {"actor.1": [0, -3]}
    losses = off_policy_losses("Steered", outputs, algo="sac", temperature=0.5)
    log_prob = 3 - 0.5 * math.log(2 * math.pi)  # at the mean, where tanh's slope is 1
    soft_target = 1 + 0.9 * (3 - 0.5 * log_prob)
    expected = ((soft_target - 2) ** 2 + (soft_target - 1) ** 2) / 2
    assert losses["value_loss"] == pytest.approx(expected, rel=1e-5)
    assert losses["policy_loss"] == pytest.approx(0.5 * log_prob - 1, rel=1e-4)
    assert losses["entropy"] == pytest.approx(-log_prob)


@pytest.mark.parametrize(("log_std", "rises"), [(-3, True), (0, False)])
def test_sacs_temperature_rises_while_the_entropy_is_below_its_target(log_std, rises):
    settings = {"algo": "sac", "temperature": 0.5, "lr": 1e-3, "updates_per_step": 0.5}
    losses = off_policy_losses("Steered", {"actor.1": [0, log_std]}, **settings)
    assert losses["temperature"] == pytest.approx(0.5 * math.exp(1e-3 if rises else -1e-3))
