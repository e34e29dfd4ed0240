"""Every kind of run and of evaluation on a GPU: a real one if there is one, or else simulated."""

import copy
import io
import itertools
import sys

import pytest
import torch
from gpu_envs import ACTIONS, OBSERVATIONS, Kinds
from simulated_gpu import simulated_gpus

import a3c
from a3c.algorithms import ALGORITHMS

from support import BIN, finished, saved

ONLY = {"dqn": ["discrete", "masked"], **{x: ["continuous"] for x in ("ddpg", "td3", "sac")}}
REPLAY = {"warmup_steps": 8, "batch_size": 8, "updates_per_step": 0.125, "replay_size": 100}
IMITATION = {"demonstrations": "demos.npz", "demonstration_batch": 8, "epochs": 1, "minibatches": 1}
OWN_SETTINGS = dict.fromkeys(ONLY, REPLAY) | dict.fromkeys(["bc", "gail"], IMITATION)
OWN_SETTINGS |= {"ppo": {"epochs": 1}, "ars": {"envs_per_worker": 4, "max_steps": 48}}
TINY = {"max_steps": 32, "envs_per_worker": 2, "num_steps": 4, "hidden_size": 8, "eval_episodes": 0}
HAS_GPU = torch.cuda.device_count() > 0
OTHER = 0 if HAS_GPU else 1  # a second GPU, where it is simulated
BOTH = {"MainProcess:0", f"MainProcess:{OTHER}"}


@pytest.fixture
def simulated_users():
    with simulated_gpus() as users:
        yield users


@pytest.fixture
def gpu_users(request):
    """A function that returns which GPUs this process has used during the test."""
    if not HAS_GPU:
        return request.getfixturevalue("simulated_users")

    def allocations():
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)

    before = allocations()
    return lambda: {"MainProcess:0"} if allocations() > before else set()


def settings_for(algo, observation="vector", action=None):
    kinds = {"observation": observation, "action": action or ONLY.get(algo, ["discrete"])[0]}
    if algo in ("bc", "gail"):
        a3c.evaluate("random", 4, env=Kinds, env_kwargs=kinds, record="demos.npz", workers=0)
    return {"env": Kinds, "env_kwargs": kinds, "algo": algo} | TINY | OWN_SETTINGS.get(algo, {})


def assert_learned(result):
    assert result.stop_reason == "max_steps"
    assert all(saved(result.last_model)["optimizer"]["steps"].values())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2),
        lambda x: x + torch.ones(2, device="cuda:1"),
        lambda x: torch.ones(()).add_(x.sum()),
        lambda x: torch.stack([x[0], torch.ones(())]),
        lambda x: torch.ones(2)[x > 0],
        lambda x: torch.nn.Linear(2, 2)(copy.deepcopy(x)),
        lambda x: torch.multinomial(x, 1, generator=torch.Generator()),
        lambda x: x.new_zeros(2).numpy(),
        lambda x: torch.save(x, io.BytesIO()),
    ],
)
def test_the_simulation_refuses_a_tensor_in_the_wrong_place(mistake, simulated_users):
    x = torch.ones(2).to("cuda")
    assert (x * torch.tensor(2))[torch.tensor([0])].cpu().numpy() == [2]
    with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
        mistake(x)


@pytest.mark.slow  # together
@pytest.mark.parametrize(
    ("algo", "observation"),
    [
        *itertools.product(ALGORITHMS, ["vector", "nested"]),
        *((algo, "sets") for algo in ALGORITHMS if algo != "ars"),  # which refuses them
        *itertools.product(["a3c", "dqn", "ars"], ["image", "discrete", "grid"]),
    ],
)
def test_each_algorithm_trains_and_plays_on_each_observation(algo, observation, train, gpu_users):
    actions = ONLY.get(algo, list(ACTIONS))
    action = actions[list(OBSERVATIONS).index(observation) % len(actions)]
    result = train(gpu_ids=OTHER, **settings_for(algo, observation, action))
    assert_learned(result)
    a3c.evaluate(result.last_model, 1, gpu_id=0, greedy=observation == "vector")
    assert gpu_users() == BOTH


@pytest.mark.slow
@pytest.mark.parametrize(
    "own",
    [
        {"algo": "a3c"},
        {"algo": "ppo"},
        {"algo": "impala"},
        {"algo": "dqn"} | REPLAY,
        {"algo": "a3c", "model": "rl-a3c"},
    ],
    ids=lambda own: own.get("model", own["algo"]),
)
def test_atari_with_its_presets(own, train, gpu_users):
    settings = TINY | {"envs_per_worker": 1, "max_steps": 16, "max_episode_length": 12} | own
    result = train("Pong-v5", backend="ale", gpu_ids=0, **settings)
    assert_learned(result)
    if "model" in own or own["algo"] == "ppo":
        assert a3c.evaluate(result.last_model, 1, gpu_id=OTHER).returns == [0]
    assert "MainProcess:0" in gpu_users()


@pytest.mark.parametrize("algo", ["a3c", "ppo", "impala", "bc", "gail"])
def test_an_lstm(algo, train, gpu_users):
    result = train(gpu_ids=0, recurrent=True, **settings_for(algo, "vector", "mixed"))
    assert_learned(result)
    a3c.evaluate(result.last_model, 2, gpu_id=OTHER, workers=0)
    assert gpu_users() == BOTH


@pytest.mark.parametrize("form", ["zeros", "graph"])
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_an_action_that_picks_an_entity(algo, form, train, gpu_users, monkeypatch):
    monkeypatch.setattr("a3c.policy.sets.MAX_DENSE_PAIRS", 0)  # as on a large graph
    settings = settings_for(algo) | {"env": "set_envs:Largest", "env_kwargs": {"form": form}}
    settings |= {"entities": "observation"} if form == "zeros" else {}
    result = train(gpu_ids=0, action_entities="observation", **settings)
    assert_learned(result)
    a3c.evaluate(result.last_model, 1, gpu_id=OTHER, greedy=False)
    assert gpu_users() == BOTH


@pytest.mark.parametrize(
    ("env", "own"),
    [
        ("agent_envs:Sidestep", {"algo": "a3c"}),  # one policy, which is told its role
        ("agent_envs:Messenger", {"algo": "ppo", "recurrent": True}),  # two, and a global state
        ("agent_envs:Relay", {"algo": "impala", "recurrent": True}),  # in turns
    ],
)
def test_several_agents(env, own, train, gpu_users):
    result = train(env, gpu_ids=0, **TINY | {"max_steps": 64} | own)
    assert_learned(result)
    a3c.evaluate(result.last_model, 2, gpu_id=OTHER, greedy=False)
    assert gpu_users() == BOTH


@pytest.mark.parametrize("env", ["agent_envs:HigherWins", "harness.games:KuhnPoker"])
def test_self_play_against_each_kind_of_opponent(env, train, gpu_users):
    settings = TINY | {"algo": "ppo", "max_steps": 64, "recurrent": "Poker" in env}
    rival = train(env, **settings).last_model
    opponents = f"self:0.2,past:0.4,random:0.1,{rival}:0.3"
    result = train(env, gpu_ids=0, opponents=opponents, **settings | {"eval_episodes": 2})
    assert_learned(result)
    for opponent in ("past", "self", rival):
        a3c.evaluate(result.last_model, 2, gpu_id=OTHER, opponent=opponent)
    assert gpu_users() == BOTH


@pytest.mark.parametrize("algo", ONLY)
def test_hindsight_replay(algo, train, gpu_users):
    env = "BitFlip-v0" if algo == "dqn" else "gpu_envs:Goals"
    assert_learned(train(env, algo=algo, her=True, gpu_ids=0, **TINY | REPLAY | {"max_steps": 64}))
    assert gpu_users() == {"MainProcess:0"}


@pytest.mark.parametrize(
    "own",
    [
        {"optimizer": "rmsprop", "without": ["all"]},
        {"amsgrad": True, "encoder": "toy_envs:TinyEncoder"},
    ],
)
def test_other_optimizers_and_networks(own, train, gpu_users):
    assert_learned(train(gpu_ids=0, **settings_for("ppo") | own))
    assert gpu_users() == {"MainProcess:0"}


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_run_is_tested_and_moves_between_devices(algo, train, gpu_users):
    settings = settings_for(algo) | {"run_name": "a", "eval_episodes": 2}
    assert train(gpu_ids=0, **settings).best_reward is not None
    for gpu in (-1, OTHER):
        assert_learned(a3c.train(resume="a", gpu_ids=gpu, max_steps="+16"))
    assert gpu_users() == BOTH


@pytest.mark.parametrize("algo", ["a3c", "dqn", "sac", "ars"])
def test_drawing_and_recording_a_policy(algo, train, gpu_users):
    model = train(**settings_for(algo)).last_model
    assert not gpu_users()
    a3c.evaluate(model, gpu_id=0, video="a.gif", show_policy=True, record="played.npz")
    assert gpu_users() == {"MainProcess:0"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "layout", "expected"),
    [
        ("a3c", {"workers": 3}, {"worker 0:1", "worker 1:0", "worker 2:1"}),
        ("impala", {"workers": 1}, {"learner:1"}),
        ("sac", {"workers": 1, "topology": "actor-learner"}, {"learner:1"}),
    ],
)
def test_only_the_processes_that_learn_use_a_gpu(algo, layout, expected, train, simulated_users):
    def stop_once_all_have_begun(row, run):
        if row["steps"] >= 160 and simulated_users() >= expected:
            run.stop()

    settings = (
        settings_for(algo) | layout | {"max_steps": None, "max_time": 200, "eval_episodes": 1}
    )
    result = train(gpu_ids=[1, 0], max_restarts=0, callback=stop_once_all_have_begun, **settings)
    assert all(saved(result.last_model)["optimizer"]["steps"].values())
    assert (result.stop_reason, simulated_users()) == ("callback", expected)


@pytest.mark.slow
def test_evaluation_in_several_processes(train, simulated_users):
    model = train(**settings_for("ppo")).last_model
    assert len(a3c.evaluate(model, 2, gpu_id=1, workers=2).returns) == 2
    assert simulated_users() >= {"evaluator 0:1", "evaluator 1:1"}


RANKS = """
import sys, a3c, simulated_gpu
from ast import literal_eval
from unittest.mock import Mock
from a3c.reporting.reporter import Reporter

Reporter._paint = Mock()  # drawing would be most of each tiny run
for name, settings in literal_eval(sys.argv[1]).items():
    with simulated_gpu.simulated_gpus(name):
        assert a3c.train(gpu_ids=[1, 0], **settings).stop_reason == "max_steps"
"""


@pytest.mark.slow
@pytest.mark.unix("needs MPICH")
def test_mpi_ranks():
    common = {"env": "gpu_envs:Kinds", "eval_episodes": 2, "max_steps": 64}
    runs = {algo: settings_for(algo) | common for algo in ("ppo", "impala")}
    runs["impala"]["topology"] = "actor-learner"
    run = finished(BIN / "mpiexec.gforker", "-n", 2, sys.executable, "-c", RANKS, repr(runs))
    assert run.returncode == 0, run.stderr
    for algo in runs:
        with simulated_gpus(algo) as users:
            assert users() == {"rank 0:1"} | (set() if algo == "impala" else {"rank 1:0"})
