"""Every rule can be turned off alone, and then it has no effect.

Each rule has a probe, which looks at what a worker does and tells whether the rule acted.
"""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from sim_envs import Slide

import a3c
from a3c.algorithms.dqn import DQN
from a3c.algorithms.lookup import built_in
from a3c.envs.roster import STATE
from a3c.rules import Rule
from a3c.runtime.monitoring.banner import rule_lines
from a3c.tester.average import WeightAverage

from support import ROOT, collect, mean_gradient, plan_for, rows, saved, update, worker_for

PROBES = {}
SCRIPTED, SPARSE, PONG = "toy_envs:Scripted-v0", "MountainCar-v0", "ALE/Pong-v5"
PICTURES = "toy_envs:Pictures"
SMALL = {"hidden_size": 8, "envs_per_worker": 4}
SHOWN = {"demonstrations": "demos.npz"}
GOALS = {"algo": "ddpg", "her": True, "warmup_steps": 0, "batch_size": 16, "num_steps": 12}


def probe(name, env="CartPole-v1", **settings):
    def register(function):
        PROBES[name] = function, env, SMALL | settings
        return function

    return register


def learn(worker, rollouts=2):
    """The figures of the last update."""
    return [update(worker, collect(worker)) for _ in range(rollouts)][-1]


def given_to_optimizer(worker, rollouts=1):
    """The advantages and value targets of the rollout after that many."""
    learn(worker, rollouts)
    seen, rollout = [], collect(worker)
    worker.algorithm.optimize = lambda batch, *tensors: seen.extend(tensors) or {}
    update(worker, rollout)
    return seen


def lr_factor(worker, steps):
    worker.optimizer.steps = steps
    return worker.optimizer.lr / worker.plan.settings.optim.lr


def step_size(worker, name):
    """How far the first Adam step moves a parameter, in learning rates."""
    before = worker.weights.shared_network.get_parameter(name).clone()
    learn(worker)
    moved = worker.weights.shared_network.get_parameter(name) - before
    return moved.abs().max().item() / worker.optimizer.lr


def fed_statistics(worker, *stds):
    """The running std of the first input after batches of these stds."""
    for std in stds:
        batch = {"observation": std * torch.randn(4096, 4)}
        worker.weights.update_statistics(worker.weights.network.normalizer.samples(batch))
    return worker.weights.shared_network.normalizer.statistics()[0].std[0].item()


@probe("observation-normalization")
def _(worker):
    learn(worker)
    ones = {"observation": torch.ones(1, 4)}
    return not worker.weights.network.normalizer(ones)["observation"].equal(ones["observation"])


@probe("frame-differences", PONG, envs_per_worker=1)
def _(worker):
    stack = torch.full((1, *worker.plan.task.frames.shape), 255, dtype=torch.uint8)
    return worker.weights.network.normalizer({"observation": stack})["observation"].min() == 0


@probe("layer-norm")
def _(worker):
    return any(isinstance(x, torch.nn.LayerNorm) for x in worker.weights.network.modules())


@probe("statistics-warmup")
def _(worker):
    return "grad_norm" not in learn(worker, 1)


@probe("outlier-clipping")
def _(worker):
    return fed_statistics(worker, 1, 1e6) < 100


@probe("recent-statistics")
def _(worker):
    return fed_statistics(worker, 20, *[1] * 9) < 4


@probe("ordinal-actions", "examples.operations.inventory:Shop")
def _(worker):
    return any("heights" in name for name, _ in worker.weights.network.named_parameters())


@probe("reward-prediction", PICTURES)
def _(worker):
    return "reward_prediction" in learn(worker)


@probe("layerwise-lr", PICTURES, max_kl=None, optimizer_epsilon=1e-12)
def _(worker):
    return step_size(worker, "encoder.parts.image0.convolutions.0.weight") > 3


@probe("reward-clipping", SCRIPTED, env_kwargs={"reward": 5}, clip_rewards=True)
def _(worker):
    return collect(worker).rewards.max() != 5


@probe("reward-spike-clipping", SCRIPTED, num_steps=1)
def _(worker):
    collect(worker)
    worker._envs.envs[0].unwrapped.reward = 1e9
    return collect(worker).rewards.max() != 1e9


@probe("episodic-life", SCRIPTED, env_kwargs={"life_lost_at": 1}, episodic_life=True)
def _(worker):
    return collect(worker).terminated[0].any()


def first_advantage(worker):
    """Of the first of two steps with rewards of 1 and values of 0: 1 + gamma * lambda."""
    return worker.algorithm.estimate(collect(worker), torch.zeros(3, 4))[1][0, 0].item()


@probe("adaptive-discount", SCRIPTED, num_steps=2, gae_lambda=1)
def _(worker):
    return first_advantage(worker) != pytest.approx(1.99)


@probe("reward-centering", SCRIPTED, normalize_values=False, lr=0)
def _(worker):
    return given_to_optimizer(worker)[1].min() < 1


@probe("running-advantage-std", without=["recent-statistics"])
def _(worker):
    return given_to_optimizer(worker, rollouts=3)[0].std(correction=0) != pytest.approx(1)


@probe("staggered-episodes", SCRIPTED, env_kwargs={"length": 8}, num_steps=2)
def _(worker):
    steps = [collect(worker) for _ in range(8)][-1].observations["observation"][-1]
    return len(np.unique(steps)) > 1


@probe("reward-normalization", SCRIPTED, algo="dqn", warmup_steps=0, env_kwargs={"reward": 1e4})
def _(worker):
    return learn(worker)["value_loss"] < 100


@probe("squared-error", SCRIPTED, algo="dqn", warmup_steps=0, env_kwargs={"reward": 1e4})
def _(worker):
    worker.algorithm.rules.clear()  # so that the errors are as large as the rewards
    return learn(worker)["value_loss"] > 1e6


@probe("adaptive-lambda", SCRIPTED, num_steps=2, gamma=1, adaptive_lambda=True)
def _(worker):
    return first_advantage(worker) != pytest.approx(1.95)


@probe("long-traces", "Pendulum-v1")
def _(worker):
    worker.optimizer.steps, worker.weights.rule_state["critic_fit"] = 10**6, 1
    rollout = collect(worker)
    rollout.rewards[:] = np.arange(rollout.length)[:, None] == 1
    _, advantages = worker.algorithm.estimate(rollout, torch.zeros(rollout.values.shape))
    return advantages[0, 0] == pytest.approx(worker.algorithm.gamma)


@probe("value-normalization")
def _(worker):
    learn(worker)
    return worker.weights.shared_network.value_statistics(torch.tensor(7.0)) != 7


@probe("advantage-normalization", normalize_values=False, lr=0)
def _(worker):
    advantages, targets = given_to_optimizer(worker)
    return not advantages.allclose(targets)  # the values are 0


PLAIN_ADVANTAGES = {"normalize_values": False, "normalize_advantages": False, "lr": 0}
PLAIN_ADVANTAGES["center_rewards"] = False


@probe("novelty-advantages", SPARSE, **PLAIN_ADVANTAGES)
@probe("sparse-reward-phase", SPARSE, **PLAIN_ADVANTAGES)
def _(worker):
    advantages, targets = given_to_optimizer(worker)
    return not advantages.allclose(targets)


@probe("count-bonus", "FrozenLake8x8-v1", **PLAIN_ADVANTAGES)
def _(worker):
    return given_to_optimizer(worker)[1].any()


@probe("std-bounds", "Pendulum-v1", lr=0)
def _(worker):
    learn(worker)
    return worker.weights.shared_network.log_std.exp().item() != pytest.approx(0.6)


@probe("action-bounds-loss", "MountainCarContinuous-v0", value_coef=0, lr=0)
@probe("log-barrier", entropy_coef=0, value_coef=0, lr=0)
def _(worker):
    worker.weights.shared_network.actor.bias.data[0] = 4
    batch, zeros = worker.algorithm.prepare(collect(worker)), torch.zeros(64)
    return worker.algorithm.gradient_step(batch, zeros, zeros)["grad_norm"] > 0


@probe("correlated-noise", "Pendulum-v1")
def _(worker):
    worker.weights.shared_network.actor.weight.data.zero_()
    return (np.diff(collect(worker).actions, axis=0) == 0).any()


@probe("random-warmup", algo="dqn")
def _(worker):
    return "grad_norm" not in learn(worker, 12)


@probe("epsilon-decay", algo="dqn")
def _(worker):
    return worker.algorithm.epsilon(2000) != 0.03


@probe("epsilon-greedy", algo="dqn")
def _(worker):
    return worker.algorithm.epsilon(10**6) > 0


@probe("n-step-returns", SCRIPTED, algo="dqn")
def _(worker):
    learn(worker, 1)
    return worker.algorithm.replay.sample(100).rewards.max() > 1


@probe("static-step-downsampling", Slide, **GOALS)
def _(worker):
    learn(worker)
    replay = worker.algorithm.replay
    steps = np.flatnonzero(replay.rows["remaining"])
    drawn = replay._moves_later(replay.draw(4000)).mean()
    return drawn != pytest.approx(replay._moves_later(steps).mean(), abs=0.04)


@probe("target-clipping", Slide, **GOALS)
def _(worker):
    worker.weights.shared_network.critic_target.estimates[0][1].bias.data.fill_(1e4)
    return learn(worker, 1)["value_loss"] < 1e5


@probe("target-smoothing", "Pendulum-v1", algo="td3")
def _(worker):
    return worker.algorithm.target_noise(torch.zeros(4, 1)) is not None


@probe("entropy-tuning", "Pendulum-v1", algo="sac", warmup_steps=0, max_episode_length=4)
def _(worker):
    return learn(worker)["temperature"] != pytest.approx(0.1)


@probe("batch-scaling", workers=8)
def _(worker):
    plan = plan_for("CartPole-v1", workers=8, without=worker.plan.settings.flat["without"])
    return plan.settings.rollouts.envs_per_worker != 8


@probe("gradient-accumulation", workers=16)
def _(worker):
    learn(worker)
    return worker.link.shared.model.version == 0


def learn_after_another_worker(worker):
    learn(worker, 2)
    rollout = collect(worker)
    worker.link.shared.model.updates("all")[1] += 1
    worker.weights.shared_network.actor.bias.data[0] += 3
    before = worker.weights.rule_state["lr_multiplier"]
    worker.algorithm.update(rollout, 0)
    return worker.optimizer.take_staleness(), worker.weights.rule_state["lr_multiplier"] - before


@probe("policy-lag-correction", workers=4)
def _(worker):
    return learn_after_another_worker(worker)[0] == 0 or worker.plan.estimator == "vtrace"


@probe("kl-lag-scaling", workers=4)
def _(worker):
    return learn_after_another_worker(worker)[1] != 0


@probe("mid-rollout-sync", algo="ppo", workers=4)
def _(worker):
    pulls = []
    worker.weights.pull = lambda: pulls.append(1)
    collect(worker)
    return len(pulls) > 1


@probe("kl-adaptive-lr", optimizer_epsilon=1e-12)
def _(worker):
    return step_size(worker, "actor.bias") != pytest.approx(1, rel=0.01)


@probe("lr-warmup", ramp_steps=1000)
def _(worker):
    return lr_factor(worker, 0) != 1


@probe("lr-annealing", anneal_steps=1000, decay_steps=None)
@probe("lr-decay")
def _(worker):
    return lr_factor(worker, 500) != 1


@probe("lr-cooldown", max_steps=200_000)
def _(worker):
    return lr_factor(worker, 200_000) != pytest.approx(1 / math.sqrt(2))


@probe("whitening", momentum=0, max_grad_norm=None)
def _(worker):
    weight = worker.weights.network.actor.weight
    slopes = torch.randn_like(weight)
    worker.optimizer.step((weight * slopes).sum())
    gradient = mean_gradient(worker)
    return not gradient[gradient != 0].allclose(slopes.flatten())


@probe("gradient-clipping", momentum=0)
def _(worker):
    worker.optimizer.step(300 * worker.weights.network.critic.bias.sum())
    return mean_gradient(worker).norm() != 300


@probe("weight-averaging")
def _(worker):
    average = WeightAverage(torch.zeros(1), worker.plan.settings.tester.eval_average, 0, 1)
    return average.including(torch.ones(1), 1000) != 1


@probe("early-stopping", "Pendulum-v1", algo="bc", patience=1, lr=0, **SHOWN)
def _(worker):
    learn(worker, 10)
    return worker.algorithm.has_converged


@probe("frozen-std", "Pendulum-v1", algo="bc", **SHOWN)
def _(worker):
    return step_size(worker, "log_std") == 0


@probe("cautious-fine-tuning", "Pendulum-v1", algo="bc", **SHOWN)
def _(worker):
    state = worker.weights.rule_state
    return state["lr_multiplier"] < 0.29 or not state["allows_intrinsic_rewards"]


@probe("absorbing-reward", SCRIPTED, algo="gail", **SHOWN)
def _(worker):
    update(worker, rollout := collect(worker))
    return rollout.rewards.max() > 2 * rollout.rewards.min()


@probe("agent-indication", "agent_envs:Sidestep")
def _(worker):
    return any("scales" in name for name, _ in worker.algorithm.network.named_parameters())


@probe("central-critic", "agent_envs:Messenger")
def _(worker):
    return collect(worker).observations[STATE].any()


@probe("board-convolution", "classic/connect_four_v3")
def _(worker):
    return any(
        "vector.0.filters" in name for name, _ in worker.algorithm.network.named_parameters()
    )


@probe("board-head", "classic/connect_four_v3")
def _(worker):
    return any("board_head" in name for name, _ in worker.algorithm.network.named_parameters())


@probe("opponent-pool", "agent_envs:HigherWins")
def _(worker):
    return not collect(worker).valid.all()


@probe("random-openings", "classic/connect_four_v3", opponents="self", num_steps=128)
def _(worker):
    rollout = collect(worker)
    pieces = rollout.observations["observation"][1:-1].sum(2)
    return pieces[rollout.ended[:-1] & rollout.valid[1:]].max() > 1  # at a game's first own move


@probe("magnet", "agent_envs:HigherWins")
def _(worker):
    return learn(worker, 4).get("magnet_kl", 0) != 0


@probe("entropy-annealing", "agent_envs:HigherWins")
def _(worker):
    return learn(worker).get("entropy_annealing", 0) < 0


@probe("action-threshold", "agent_envs:HigherWins")
def _(worker):
    network = worker.algorithm.network.for_agent(None)
    network.actor.bias.data[0] = 5
    found = network.assess({"observation": torch.zeros(1, 1)}, network.initial_state(1))
    return found["probabilities"].min() == 0


RULES = {rule.name: rule for algorithm in built_in().values() for rule in algorithm.known_rules()}


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
def test_a_rule_is_dropped_alone_and_then_has_no_effect(name):
    acts, env, settings = PROBES[name]
    if "demonstrations" in settings:
        a3c.record(lambda _, env: env.action_space.sample(), env, "demos.npz", 4)
    workers = []
    for dropped in ([], [name]):
        torch.manual_seed(0)
        without = settings.get("without", []) + dropped
        workers.append(worker_for(env, **settings | {"without": without})[0])
        assert bool(acts(workers[-1])) == (not dropped)
    default, reduced = (worker.plan.rule_names for worker in workers)
    # Those that need it go too, and novelty is measured on the normalised inputs.
    gone = {name, *(x for x in default if RULES[x].needs == name)}
    gone |= {"novelty-advantages"} if name == "observation-normalization" else set()
    assert reduced == default - gone and name in default
    assert any(line.split()[0] == name for line in rule_lines(workers[0].plan))
    assert f"`{name}`" in (ROOT / "docs/rules.md").read_text()


@pytest.mark.parametrize(
    ("algo", "env", "kept"),
    [
        ("a3c", "CartPole-v1", {"gradient-clipping"}),
        ("ppo", "Pendulum-v1", set()),
        ("ppo", PONG, {"reward-clipping", "episodic-life"}),
        ("dqn", "CartPole-v1", {"random-warmup", "epsilon-greedy", "epsilon-decay"}),
        ("td3", "Pendulum-v1", {"random-warmup", "target-smoothing"}),
        ("sac", "Pendulum-v1", {"entropy-tuning"}),
        ("ars", "Pendulum-v1", {"observation-normalization"}),
    ],
)
@pytest.mark.parametrize("workers", [0, 16])
def test_without_all_leaves_the_papers_rules(algo, env, kept, workers):
    plan = plan_for(env, algo=algo, workers=workers, without="all")
    assert plan.rule_names == kept and plan.estimator in (None, "gae")


def test_without_all_spares_a_rule_that_the_user_turns_on():
    plan = plan_for("CartPole-v1", algo="ppo", without="all", whiten=True, max_grad_norm=1)
    assert plan.rule_names == {"whitening", "gradient-clipping"}


def test_a_named_rule_is_dropped_whatever_its_setting_says():
    plan = plan_for("CartPole-v1", without="whitening", whiten=True)
    assert not plan.settings.optim.whiten
    assert plan.warnings == ["--without whitening overrules the value given for whiten."]


@pytest.mark.parametrize(
    "typed", ["lr-decay,whitening", "LR_decay, whitening", ["lr-decay", "whitening", "whitening"]]
)
def test_names_are_read_as_people_type_them(typed):
    assert plan_for("CartPole-v1", without=typed).settings.flat["without"] == (
        "lr-decay",
        "whitening",
    )


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(a3c.BadInput, match="did you mean whitening"):
        plan_for("CartPole-v1", without="whiten")


@pytest.mark.slow
def test_the_choice_is_kept_by_resuming_and_by_the_config_file(train, cli):
    status, output, _ = cli(
        *("train", "--env", "CartPole-v1", "-w", 0, "--max-steps", 600, "--run-name", "a"),
        *("--without", "whitening", "lr-decay", "--without", "kl-adaptive-lr"),
    )
    assert status == 0 and "  log-barrier " in output and "  whitening " not in output
    for result in train(resume="a", max_steps=1200), train(config="logs/a/config.json"):
        config = json.loads((result.log_dir / "config.json").read_text())
        assert config["without"] == ["whitening", "lr-decay", "kl-adaptive-lr"]
        assert not config["whiten"] and "whitening" not in saved(result.last_model)["optimizer"]
        assert not any("policy_lr" in row for row in rows(result.log_dir))
    assert saved(train(resume="a", without="none").last_model)["settings"]["whiten"]


@pytest.mark.slow
def test_without_all_keeps_a_saved_networks_shape(train):
    first = train()
    assert saved(train(load=first.last_model, without="all").last_model)["settings"]["layer_norm"]
    with pytest.raises(a3c.BadInput, match="would change the network"):
        train(load=first.last_model, without="layer-norm")


@pytest.mark.parametrize(
    ("settings", "estimator"),
    [
        ({"workers": 2}, "GAE"),
        ({"workers": 3}, "V-trace"),
        ({"algo": "ppo", "workers": 3}, "GAE"),
        ({"algo": "ppo", "workers": 2, "topology": "actor-learner"}, "V-trace"),
        ({"algo": "impala"}, "V-trace"),
        ({"algo": "impala", "vtrace": False}, "GAE"),
    ],
)
def test_the_run_says_which_estimator_its_topology_got(settings, estimator):
    lines = rule_lines(plan_for("CartPole-v1", gamma=0.9, **settings))
    assert lines[0] == f"Advantages by {estimator}, with gamma 0.9 and lambda 0.95"


@pytest.mark.slow
def test_a_users_own_rule_keeps_its_state_in_the_model(train):
    class Counting(Rule):
        name, initial_state = "counting", {"rollouts": 0.0}

        def after_update(self, update):
            self.state["rollouts"] += 1
            self.metrics["rollouts"] = self.state["rollouts"]

    class Counted(built_in()["a3c"]):
        own_rules = (Counting,)

    train(algo=Counted, max_steps=128)
    assert saved(train(resume=True, max_steps=256).last_model)["rules"]["rollouts"] == 4
    assert saved(train(algo=Counted, without="counting").last_model)["rules"]["rollouts"] == 0


def test_a_hook_that_a_replay_algorithm_never_calls_is_warned_about():
    class Halving(Rule):
        name = "halving"

        def rewards(self, rollout, gamma):
            return rollout.with_rewards(rollout.rewards / 2)

    class Halved(DQN):
        own_rules = (Halving,)

    def warnings(algo, env="CartPole-v1"):
        return plan_for(env=env, algo=algo).warnings

    assert "never calls rewards of the rule halving" in warnings(Halved)[0]
    assert not warnings("dqn") + warnings("sac", "Pendulum-v1") + warnings("td3", "Pendulum-v1")


def test_a_new_file_in_the_package_is_a_new_rule(monkeypatch):
    from a3c.rules import lookup

    Path("rules").mkdir()
    Path("rules/fresh.py").write_text("from a3c.rules import Rule\nclass A(Rule): name = 'fresh'")
    monkeypatch.setattr(a3c.rules, "__path__", [*a3c.rules.__path__, str(Path("rules").resolve())])
    assert lookup.built_in_rules.__wrapped__()[-1].name == "fresh"
