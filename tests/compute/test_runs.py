"""Which runs are compiled, and that the run's promises hold in them."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import a3c
from a3c.algorithms import compiling
from a3c.algorithms.a3c import A3C
from a3c.compute import function
from a3c.errors import BadInput, TrainingFailed
from a3c.rules.base import Rule
from a3c.runtime.monitoring.banner import opening_lines

from support import collect, plan_for, rows, same_weights, update, worker_for
from toy_envs import AnySpaces

IMAGE = gymnasium.spaces.Box(0, 255, (40, 40, 3), np.uint8)
SMALL = {"hidden_size": 8, "layers": 1, "whiten": False, "num_steps": 4}


class Plain(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 8), nn.GELU())


class Declared(Plain):
    compilable = True


class Branching(Declared):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Subclass(A3C):
    pass


class Penalty(Rule):
    name = "penalty"

    def loss_coef(self):
        return 0.1

    def loss(self, distribution, valid):
        return distribution.entropy().mean()


class DeclaredPenalty(Penalty):
    compilable = True


class NoLoss(Rule):
    name = "no-loss"


def declared(*rules):
    return type("Own", (A3C,), {"compilable": True, "own_rules": rules})


@pytest.fixture
def programs(monkeypatch):
    """Those that this process has compiled."""
    made, program = [], function.Program
    monkeypatch.setattr(function, "Program", lambda x: made.append(program(x)) or made[-1])
    return made


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(compiling, "AUTO", function.Patience(calls=3, start=30, delay=20))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "as compiled code"),
        ({"algo": "ppo", "recurrent": True}, "as compiled code"),
        ({"compile": "false"}, "in torch, because --compile is false"),
        (
            {"env": lambda: AnySpaces(IMAGE, gymnasium.spaces.Discrete(2)), "compile": True},
            "in torch, because it reads images",
        ),
        ({"hidden_size": 2048, "layers": 1}, "in torch, because its layers are over 1,024 wide"),
        ({"hidden_size": 2048, "layers": 1, "compile": True}, "as compiled code"),
        ({"encoder": Plain}, "in torch, because the encoder does not declare `compilable = True`"),
        ({"encoder": Declared}, "as compiled code"),
        ({"algo": Subclass}, "in torch, because Subclass does not declare"),
        ({"algo": declared(NoLoss)}, "as compiled code"),
        ({"algo": declared(Penalty)}, "in torch, because Penalty does not declare"),
        ({"algo": declared(DeclaredPenalty)}, "as compiled code"),
    ],
)
def test_the_opening_lines_name_the_path(settings, said, tmp_path):
    plan = plan_for(**{"env": "CartPole-v1"} | settings)
    lines = opening_lines(plan, plan.new_network(), tmp_path)
    assert any(line.startswith(f"The network runs {said}") for line in lines)
    assert (compiling.patience(plan.task, plan.settings, plan.rules) is None) == ("torch" in said)


def test_the_flag_takes_three_values():
    with pytest.raises(BadInput, match="expected auto, true or false"):
        plan_for("CartPole-v1", compile="sometimes")


@pytest.mark.slow
def test_a_short_run_compiles_nothing(train, programs):
    train(max_steps=2000)
    assert programs == []


@pytest.mark.slow
def test_one_process_repeats_exactly_with_any_cache(
    train, programs, impatient, monkeypatch, tmp_path
):
    settings = SMALL | {"max_steps": 600, "eval_every_steps": 300, "eval_greedy": False}
    monkeypatch.setenv("A3C_CACHE_DIR", str(tmp_path / "cache"))
    cold, warm = (train(run_name=name, **settings) for name in ("cold", "warm"))
    assert programs and same_weights(cold.last_model, warm.last_model)
    first, second = ([x["reward_mean"] for x in rows(y.log_dir, "test")] for y in (cold, warm))
    assert first[:2] == second[:2]


@pytest.mark.slow
def test_a_declared_encoder_and_rule_are_compiled():
    own = {"algo": declared(DeclaredPenalty), "encoder": Declared, "compile": True}
    worker, _ = worker_for("CartPole-v1", **own, **SMALL)
    for _ in range(5):
        metrics = update(worker, collect(worker))
    assert metrics["penalty"] == pytest.approx(metrics["entropy"])
    assert worker.weights.compiler.failures == []


@pytest.mark.slow
@pytest.mark.parametrize("topology", ["hogwild", "actor-learner"])
def test_workers_learn_on_and_say_once_what_stays_in_torch(topology, train):
    settings = SMALL | {"algo": "impala", "topology": topology, "workers": 2, "compile": True}
    result = train(encoder=Branching, max_steps=2000, eval_episodes=0, **settings)
    events = (result.log_dir / "events.log").read_text()
    assert events.count("ActorCritic.loss runs in torch, because it reads a tensor's value") == 1
    assert rows(result.log_dir, "train")[-1]["updates"] > 4


@pytest.mark.slow
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_never_reaches_the_weights(poison):
    worker, model = worker_for("Pendulum-v1", compile=True, **SMALL)
    for _ in range(5):
        update(worker, collect(worker))
    before, rollout = model.weights[model.groups["all"].span].clone(), collect(worker)
    rollout.actions[1, 0] = poison
    with pytest.raises(TrainingFailed, match="50 gradients in a row were non-finite"):
        for _ in range(50):
            update(worker, rollout)
    assert torch.equal(model.weights[model.groups["all"].span], before)
    assert model.weights.isfinite().all() and worker.weights.compiler.failures == []


@pytest.mark.slow
def test_a_loaded_policy_acts_the_same_once_it_is_compiled(train, programs, impatient):
    model = train("Pendulum-v1", recurrent=True, compile=False, **SMALL).last_model
    policy, reference = a3c.load(model), a3c.load(model)
    seen = []
    reference.network.actor.register_forward_hook(lambda *_: seen.append(1))
    space, states = gymnasium.make("Pendulum-v1").observation_space, [None, None]
    for _ in range(60):
        observation = space.sample()
        (ours, states[0]), (theirs, states[1]) = (
            x.act(observation, state) for x, state in zip((policy, reference), states, strict=True)
        )
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert (len(programs), len(seen), policy.compiler.failures) == (1, 60, [])


@pytest.mark.slow
def test_the_tester_is_compiled_and_evaluate_is_not(train, programs, impatient):
    """Rounding would change the episodes that a saved model plays for a seed."""
    settings = SMALL | {"max_steps": 16, "eval_every_steps": 16, "eval_episodes": 4}
    result = train("Acrobot-v1", max_episode_length=150, **settings)
    assert len(programs) == 1
    a3c.evaluate(result.last_model, 4)
    assert len(programs) == 1
