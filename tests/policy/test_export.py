"""An exported graph acts as the tested policy did, or the export is refused."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces, wrappers
from sim_envs import Bonus, Counter

import a3c

from toy_envs import AnySpaces

DTYPES = "bool", "int8", "uint8", "int16", "uint16", "int32", "int64", "float16", "float64"


@pytest.mark.slow
def test_it_takes_and_gives_the_envs_own_dtypes(train):
    seen = {x: spaces.Box(0, 1 if x == "bool" else 9, (2,), np.dtype(x)) for x in DTYPES}
    seen |= {"bits": spaces.MultiBinary(3), "picks": spaces.MultiDiscrete([2, 3], np.int32)}
    taken = {"bits": spaces.MultiBinary(2), "real": spaces.Box(-1, 1, (2,), np.float64)}
    observations, actions = spaces.Dict(seen, seed=0), spaces.Dict(taken)
    model = train(lambda: AnySpaces(observations, actions), lr=0.02).last_model
    path, policy = a3c.export(model), a3c.load(model)
    assert path == model.with_suffix(".onnx")
    session = onnxruntime.InferenceSession(path)
    for _ in range(5):
        observation = observations.sample()
        bits, real = session.run(
            None, {f"observation.{k}": x[None] for k, x in observation.items()}
        )
        action = policy.act(observation)[0]
        np.testing.assert_array_equal(bits[0], action["bits"], strict=True)
        np.testing.assert_allclose(real[0], action["real"], atol=1e-5, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_it_samples_legal_actions_as_the_tests_did(algo, train):
    model = train("mask_envs:Doors", algo=algo, eval_greedy=False, lr=0.02).last_model
    mask = np.bool([1, 1, 0, 1])
    feed = {"observation": np.zeros((20_000, 1), "f4"), "action_mask": np.tile(mask, (20_000, 1))}
    session = onnxruntime.InferenceSession(a3c.export(model, "a.onnx"))
    first, second = (session.run(None, feed)[0] for _ in range(2))
    shares, wanted = np.bincount(first) / 20_000, a3c.load(model).probabilities([0], mask=mask)
    np.testing.assert_allclose(shares, wanted, atol=0.02)
    assert (shares > 0).tolist() == mask.tolist() and (first != second).any()
    greedy = onnxruntime.InferenceSession(a3c.export(model, "b.onnx", greedy=True))
    assert set(greedy.run(None, feed)[0]) == {wanted.argmax()}


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_it_samples_continuous_actions_as_the_tests_did(algo, train):
    model = train("Pendulum-v1", algo=algo, eval_greedy=False, max_steps=16).last_model
    seen = np.tile(np.float32([1, 0, 0]), (20_000, 1))
    (found,) = onnxruntime.InferenceSession(a3c.export(model)).run(None, {"observation": seen})
    wanted = a3c.load(model).act(seen, batch=True)[0]
    assert found.std() > 0.3
    np.testing.assert_allclose(
        [found.mean(), found.std()], [wanted.mean(), wanted.std()], atol=0.08
    )


@pytest.mark.slow
def test_it_says_how_to_run_it(train, cli):
    model = train("sim_envs:Counter", env_kwargs={"length": 7}, skip_rate=4).best_model
    status, output, _ = cli("export", model, "--out", "new/a.onnx")
    assert status == 0 and "Repeat each action for 4 steps" in output
    assert "  observation  float32 [batch, 1]" in output
    facts = onnxruntime.InferenceSession("new/a.onnx").get_modelmeta().custom_metadata_map
    assert (facts["env"], facts["skip_rate"], facts["greedy"]) == ("sim_envs:Counter", "4", "true")
    assert json.loads(facts["score"]) == 7 and json.loads(facts["action_space"])["sizes"] == [2]
    assert json.loads(facts["observation_space"])["shape"] == [1]


class Shield(gymnasium.Wrapper):
    """Overrules an action now and then."""

    def step(self, action):
        return self.env.step(0 if self.env.t == 3 else action)


class InPlace(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        result[0][:] *= 2
        return result


class Tips(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation.copy(), reward + action, *rest


def seldom_clipped(env):
    return wrappers.TransformObservation(env, lambda x: x.clip(0, 500), None)


@pytest.mark.parametrize(
    ("env", "wrapper", "name"),
    [
        ("Pendulum-v1", (wrappers.RescaleAction, {"min_action": 0, "max_action": 1}), "RescaleAc"),
        ("Pendulum-v1", wrappers.ClipAction, "ClipAction"),
        (Counter, (wrappers.FrameStackObservation, {"stack_size": 2}), "FrameStackObservation"),
        (Counter, Shield, "Shield"),
        (Counter, InPlace, "InPlace"),
        (Counter, seldom_clipped, "seldom_clipped"),
    ],
)
def test_a_wrapper_that_changes_observations_or_actions_is_refused(env, wrapper, name, train):
    model = train(env, wrapper=[wrapper, Bonus], max_steps=1, max_episode_length=5).last_model
    with pytest.raises(a3c.BadInput, match=f"cannot contain \\S+{name}") as refusal:
        a3c.export(model, "a.onnx")
    assert "Bonus" not in str(refusal.value) and not Path("a.onnx").exists()
    session = onnxruntime.InferenceSession(a3c.export(model, "a.onnx", wrapped=True))
    policy = a3c.load(model)
    seen = policy.wrap(gymnasium.make(env) if isinstance(env, str) else env()).reset(seed=0)[0]
    (action,) = session.run(None, {"observation": seen[None]})[0]
    np.testing.assert_allclose(action, policy.act(seen)[0], atol=1e-5)


@pytest.mark.slow
def test_wrappers_that_leave_both_alone_are_exported(train):
    harmless = [
        Tips,
        wrappers.RecordEpisodeStatistics,
        (wrappers.TimeLimit, {"max_episode_steps": 3}),
    ]
    assert a3c.export(train(Counter, wrapper=harmless).last_model).is_file()

    def scarce():
        assert not Path("trained").exists(), "the simulator is elsewhere"
        return Counter()

    plain, unknown = (train(scarce, wrapper=[x]).last_model for x in (Bonus, Tips))
    Path("trained").touch()
    assert a3c.export(plain).is_file()
    with pytest.raises(a3c.BadInput, match=r"cannot check whether \S+Tips"):
        a3c.export(unknown)
    assert a3c.export(unknown, env=Counter).is_file()


@pytest.mark.slow
def test_it_takes_raw_observations_in_place_of_normalize_observation(train, cli):
    model = train("Pendulum-v1", wrapper=wrappers.NormalizeObservation, lr=0.02).last_model
    status, output, _ = cli("export", model, "--out", "a.onnx")
    assert status == 0 and "raw observations, from the env without NormalizeObservation" in output
    policy, raw = a3c.load(model), gymnasium.make("Pendulum-v1").reset(seed=0)[0]
    seen = policy.wrap(gymnasium.make("Pendulum-v1")).reset(seed=0)[0]
    (action,) = onnxruntime.InferenceSession("a.onnx").run(None, {"observation": raw[None]})[0]
    np.testing.assert_allclose(action, policy.act(seen)[0], atol=1e-5)
