"""Configurations of Stable-Baselines3 and RL Zoo train with the values that they have there."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import a3c
from a3c.cli.train import read_flags
from a3c.experiments.launch.request import Variant, read_request
from a3c.planning.planner import make_plan
from a3c.planning.request import Request

from support import collect, plan_for, rows, update, worker_for

PPO = """
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper: {terminal_on_life_loss: False}
  frame_stack: 4
  policy: 'CnnPolicy'
  n_envs: 2
  n_steps: 16
  n_timesteps: !!float 1e6
Acrobot-v0: &base
  policy: 'MlpPolicy'
  n_timesteps: !!float 512
  n_envs: 4
  n_steps: 16
  batch_size: 8
  n_epochs: 2
  ent_coef: .0
  vf_coef: 0.3
  learning_rate: lin_1e-3
CartPole-v1:
  <<: *base
  gamma: 0.97
Pendulum-v1:
  <<: *base
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  clip_range: lin_0.4
  use_sde: True
  sde_sample_freq: 4
  policy_kwargs: "dict(log_std_init=-2,
                       activation_fn=nn.ReLU,
                       net_arch=dict(pi=[32, 16], vf=[32, 16]))"
"""


def planned(env, config=None, **flags):
    return make_plan(Request({"env": env} | flags, config))


def holds(plan, **expected):
    return {name: plan.settings.flat[name] for name in expected} == pytest.approx(expected)


@pytest.fixture
def zoo():
    Path("ppo.yml").write_text(PPO)
    return "ppo.yml"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"algo": "dqn", "n_steps": 5}, {"n_step": 5, "num_steps": 4}),
        ({"algo": "sac", "n_steps": 5, "tau": 0.005}, {"n_step": 5, "polyak": 0.005}),
        ({"algo": "td3", "tau": 0.9, "noise_std": 0.3}, {"polyak": 0.9, "action_noise": 0.3}),
        ({"algo": "ppo", "n_steps": 5, "tau": 0.9}, {"num_steps": 5, "gae_lambda": 0.9}),
        ({"algo": "ppo", "vf_coef": 0.5, "ent_coef": 0.2}, {"value_coef": 1, "entropy_coef": 0.2}),
        ({"algo": "ppo", "batch_size": 64}, {"minibatches": 16 * 32 / 64}),
        ({"algo": "sac", "ent_coef": "auto_0.3"}, {"temperature": 0.3}),
        ({"algo": "sac", "train_freq": 8, "gradient_steps": 4}, {"updates_per_step": 0.5}),
        ({"algo": "sac", "train_freq": (8, "step"), "n_envs": 2}, {"updates_per_step": 1 / 16}),
        ({"algo": "sac", "gradient_steps": -1, "n_envs": 2}, {"updates_per_step": 1}),
        (
            {"algo": "dqn", "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128},
            {"target_period": 128},
        ),
        ({"algo": "dqn", "target_update_interval": 600}, {"target_period": 150, "polyak": 1}),
        (
            {"algo": "dqn", "exploration_fraction": 0.2, "max_steps": 500},
            {"exploration_steps": 100},
        ),
        ({"policy_kwargs": {"net_arch": [8] * 3, "activation_fn": torch.nn.Tanh}}, {"layers": 3}),
        ({"policy_kwargs": "dict(log_std_init=-1)"}, {"initial_std": math.exp(-1)}),
        ({"learning_rate": lambda left: left / 100, "max_steps": 50}, {"lr": 0.01, "anneal_to": 0}),
        ({"use_sde": False, "target_kl": None, "device": "cpu", "verbose": 0}, {"quiet": True}),
    ],
)
def test_their_names_have_their_meaning(theirs, ours):
    plan = plan_for("CartPole-v1" if theirs.get("algo") == "dqn" else "Pendulum-v1", **theirs)
    assert holds(plan, **ours) and not plan.warnings


def test_flags_are_read_like_keywords():
    line = "--algo ppo --vf-coef 0.5 --n_steps 8 --n-envs 4 --batch-size 16 --normalize false"
    plan = planned("CartPole-v1", **read_flags(line.split(), None))
    assert holds(plan, value_coef=1, workers=1, envs_per_worker=4, minibatches=2)
    assert not plan.settings.network.normalize_observations


@pytest.mark.parametrize("workers", [0, 8])
def test_ppos_batch_size_holds_for_any_number_of_workers(workers):
    flat = plan_for("CartPole-v1", algo="ppo", batch_size=32, workers=workers).settings.flat
    assert flat["envs_per_worker"] * flat["num_steps"] / flat["minibatches"] == 32


@pytest.mark.slow
def test_their_learning_rate_is_constant(train):
    logged = rows(train(algo="ppo", learning_rate=3e-4, max_steps=1024).log_dir, "train")
    assert [(x["lr"], x.get("policy_lr", x["lr"])) for x in logged[-1:]] == [
        pytest.approx((3e-4, 3e-4))
    ]


@pytest.mark.parametrize(("ent_coef", "is_fixed"), [(0.2, True), ("auto_0.2", False)])
def test_sacs_temperature_is_fixed_unless_auto(ent_coef, is_fixed):
    small = {"warmup_steps": 0, "batch_size": 8, "hidden_size": 8, "num_steps": 80}
    worker, _ = worker_for("Pendulum-v1", algo="sac", ent_coef=ent_coef, gradient_steps=1,
                           train_freq=80, **small)  # fmt: skip
    temperature = update(worker, collect(worker))["temperature"]
    assert (temperature == pytest.approx(0.2, abs=1e-6)) == is_fixed


def test_a_polyak_that_may_be_the_share_kept_is_asked_about():
    with pytest.raises(a3c.BadInput, match=r"--polyak 0\.005; .* --tau 0\.995"):
        plan_for("Pendulum-v1", algo="sac", polyak=0.995)


def test_every_unknown_key_is_named_with_its_true_counterpart():
    theirs = ("eval_freq", "max_episode_steps", "norm_reward", "clip_obs", "save_freq")
    ours = "eval_every_steps.*max_episode_length.*normalize_values.*leave it out.*keep_every_steps"
    with pytest.raises(a3c.BadInput, match=ours):
        plan_for("CartPole-v1", **dict.fromkeys(theirs, 10))


def test_a_zoo_section_gets_their_defaults_and_none_of_our_rules(zoo):
    plan = planned("CartPole-v1", zoo)
    assert (plan.settings.algo, plan.warnings) == ("ppo", [])
    assert holds(plan, workers=1, envs_per_worker=4, num_steps=16, minibatches=8, epochs=2)
    assert holds(plan, gamma=0.97, gae_lambda=0.95, value_coef=0.6, hidden_size=64, max_steps=512)
    assert plan.rule_names == {"lr-annealing", "gradient-clipping", "advantage-normalization"}
    assert holds(planned("CartPole-v1", zoo, lr=0.5, vf_coef=1), lr=0.5, value_coef=2)


def test_a_linear_rate_reaches_zero_at_the_end_of_a_run_that_is_extended(zoo):
    run = a3c.train("CartPole-v1", config=zoo, workers=0, eval_episodes=0, run_name="a")
    schedule = make_plan(Request({}, resume="a")).share()[1].optimizer.schedule
    assert [schedule.lr(x) for x in (0, 256, run.steps)] == pytest.approx([1e-3, 5e-4, 0])
    longer = make_plan(Request({"max_steps": "+512"}, resume="a"))
    assert longer.share()[1].optimizer.schedule.lr(512) == pytest.approx(5e-4)
    assert holds(longer, minibatches=8, value_coef=0.6)


def test_each_key_that_cannot_carry_over_is_named(zoo):
    plan = planned("Pendulum-v1", zoo)
    (warning,) = plan.warnings
    for key in ("clip_range", "use_sde", "sde_sample_freq", "log_std_init", "activation_fn"):
        assert key in warning
    assert "net_arch (there are 2 layers of 32 units)" in warning and "normalize" not in warning
    assert holds(plan, clip_range=0.4, normalize_observations=True, normalize_values=False)


def test_the_atari_section_serves_any_game(zoo):
    plan = planned("PongNoFrameskip-v4", zoo)
    assert not plan.warnings and plan.task.frames.shape == (84, 84, 4)
    assert holds(plan, hidden_size=512, clip_rewards=True, episodic_life=False, fire_reset=True)


def test_another_versions_section_serves_and_a_missing_one_is_named(zoo):
    assert holds(planned("Acrobot-v1", zoo), gamma=0.99, num_steps=16)
    with pytest.raises(a3c.BadInput, match="none for MountainCar-v0; give --env one of atari"):
        planned("MountainCar-v0", zoo)


@pytest.mark.parametrize(
    ("algo", "env", "expected"),
    [
        ("a2c", "CartPole-v1", {"lr": 7e-4, "num_steps": 5, "gae_lambda": 1, "value_coef": 1}),
        ("dqn", "CartPole-v1", {"target_period": 2500, "exploration_steps": 100, "n_step": 1}),
        ("sac", "Pendulum-v1", {"lr": 3e-4, "temperature": 1, "polyak": 0.005, "batch_size": 256}),
        ("td3", "Pendulum-v1", {"lr": 1e-3, "action_noise": 0, "updates_per_step": 1}),
    ],
)
def test_a_whole_configuration_has_their_defaults(algo, env, expected):
    plan = planned(env, algo=algo, policy="MlpPolicy", total_timesteps=1000)
    assert holds(plan, gamma=0.99, whiten=False, envs_per_worker=1, **expected)
    assert ["net_arch" in x for x in plan.warnings] == [True] * (algo == "td3")


def test_hindsight_replay_carries_over():
    keywords = "dict(goal_selection_strategy='final', n_sampled_goal=3)"
    her = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": keywords}
    plan = plan_for("BitFlip-v0", algo="dqn", **her)
    assert (plan.replay.her, plan.replay.her_ratio, plan.warnings) == ("final", 0.75, [])


def test_the_config_of_a_trained_zoo_agent_is_read():
    pairs = "- - - n_steps\n    - 24\n  - - policy\n    - MlpPolicy\n"
    Path("config.yml").write_text(f"!!python/object/apply:collections.OrderedDict\n{pairs}")
    assert holds(planned("CartPole-v1", "config.yml", algo="ppo"), num_steps=24, epochs=10)


def test_python_text_in_a_file_is_never_run():
    plan = plan_for("CartPole-v1", policy_kwargs="dict(x=__import__('os').mkdir('made'))")
    assert "policy_kwargs.x" in plan.warnings[0] and not Path("made").exists()


def test_a_sweep_reads_a_zoo_file_and_varies_their_names(zoo):
    flags, _ = read_request({"env": "CartPole-v1"}, zoo, [])
    assert holds(Variant.checked(flags, vf_coef=2).plan, value_coef=4, minibatches=8, workers=0)


def test_dqns_target_network_is_a_copy_that_changes_once_an_interval():
    theirs = {"target_update_interval": 40, "train_freq": 4, "gradient_steps": 1, "n_envs": 1}
    worker, _ = worker_for("CartPole-v1", algo="dqn", warmup_steps=0, batch_size=4, **theirs)
    targets = set()
    while worker.algorithm.updates < 25:
        update(worker, collect(worker))
        worker.weights.pull()
        targets.add(worker.algorithm.network.q_target.head.weight.sum().item())
    assert len(targets) in (3, 4)  # after updates 0, 10 and 20, and perhaps the initial weights


def test_an_env_keyword_named_policy_does_not_make_a_zoo_file():
    Path("a.yml").write_text("env_kwargs: {policy: greedy}")
    assert Request({}, "a.yml").common == {"env_kwargs": {"policy": "greedy"}}


class NormalActionNoise:
    _sigma = np.full(1, 0.3)


@pytest.mark.parametrize(("theirs", "ours"), [(None, 0), (NormalActionNoise(), 0.3)])
def test_their_action_noise_is_an_object_or_none(theirs, ours):
    plan = planned("Pendulum-v1", algo="td3", action_noise=theirs)
    assert holds(plan, action_noise=ours) and not plan.warnings
    assert not planned("Pendulum-v1", algo="sac", action_noise=None).warnings
