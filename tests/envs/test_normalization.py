"""Under wrappers with running statistics, a saved model plays as it trained, and scores are raw."""

import contextlib

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import (
    FrameStackObservation,
    NormalizeObservation,
    NormalizeReward,
    TransformObservation,
    TransformReward,
    vector,
)
from sim_envs import Counter

import a3c
from a3c.envs.summary import describe_inputs

from support import collect, plan_for, rows, saved, worker_for


class Dial(gymnasium.Env):
    """Shows 500, 501 or 502, and pays 100 for the matching action."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = np.float32([500 + self.np_random.integers(3)])
        return self.shown, {}

    def step(self, action):
        return self.shown, 100.0 * (action == self.shown[0] - 500), True, False, {}


def then(env, function):
    return TransformObservation(env, function, env.observation_space)


def clipped(env):
    return then(env, lambda x: np.clip(x, -10, 10))


def cleanrl_stack():
    env = NormalizeReward(clipped(NormalizeObservation(Dial())))
    return TransformReward(env, lambda reward: np.clip(reward, -10, 10))


class Clipping(NormalizeObservation):
    def observation(self, observation):
        return super().observation(observation).clip(-5, 5)


class Squashing(NormalizeObservation):
    def observation(self, observation):
        return np.tanh(super().observation(observation))


class ClipsInStep(gymnasium.Wrapper):
    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return observation.clip(-10, 10), info


class HandWritten(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.total, self.count = np.zeros(1), 0

    def observation(self, observation):
        self.total, self.count = self.total + observation, self.count + 1
        return observation - self.total / self.count


class Difference(gymnasium.ObservationWrapper):
    """It has state too, but only within an episode."""

    def reset(self, **options):
        self.previous = np.zeros(1)
        return super().reset(**options)

    def observation(self, observation):
        difference, self.previous = observation - self.previous, observation
        return difference


def first_observations(env, **settings):
    with contextlib.closing(plan_for(env, **settings).envs([1, 2])) as envs:
        envs.reset()
        return set(envs.observation["observation"].ravel().tolist())


@pytest.mark.slow
def test_the_tested_saved_loaded_and_exported_policies_agree(train):
    import onnxruntime

    result = train(
        Dial, wrapper=[NormalizeObservation, NormalizeReward], algo="ppo", lr=0.01, max_steps=3000
    )
    assert result.best_reward == a3c.evaluate(result.best_model, 30).mean == 100
    policy = a3c.load(result.best_model)
    for env in (policy.wrap(Dial()), policy.wrap(cleanrl_stack()), Dial()):
        for seed in range(6):
            action = policy.act(env.reset(seed=seed)[0])[0]
            assert action == env.unwrapped.shown[0] - 500
    graph = onnxruntime.InferenceSession(a3c.export(result.best_model))
    (actions,) = graph.run(["action"], {"observation": np.float32([[500], [501], [502]])})
    assert actions.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "env",
    [
        cleanrl_stack,
        lambda: Clipping(Dial()),
        lambda: FrameStackObservation(NormalizeObservation(Dial()), 2),
        lambda: SyncVectorEnv([cleanrl_stack] * 2),
        lambda: vector.TransformObservation(
            vector.NormalizeObservation(SyncVectorEnv([Dial] * 2)), lambda x: x.clip(-10, 10)
        ),
        lambda: Difference(Dial()),
    ],
)
def test_the_network_gets_raw_observations(env):
    assert first_observations(env) <= {500, 501, 502}


def test_a_registered_id_is_treated_alike_and_the_run_says_so(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Dial-v0", cleanrl_stack)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert first_observations("Dial-v0") <= {500, 501, 502}
    lines = "\n".join(describe_inputs(plan_for("Dial-v0").envs))
    assert "NormalizeObservation is bypassed" in lines and "all scores are raw" in lines


def test_a_wrapper_that_adds_noise_is_left_alone():
    class Noisy(gymnasium.ObservationWrapper):
        def observation(self, observation):
            self.latest = observation + self.np_random.normal()
            return self.latest

    assert all(490 < x < 510 and x % 1 for x in first_observations(lambda: Noisy(Dial())))


def test_frozen_statistics_are_left_alone():
    def frozen():
        env = NormalizeObservation(Dial())
        env.obs_rms.mean[:], env.update_running_mean = 501, False
        return env

    assert first_observations(frozen) <= {-1, 0, 1}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: Squashing(Dial()), {}),
        (lambda: then(NormalizeObservation(Dial()), np.tanh), {}),
        (lambda: ClipsInStep(NormalizeObservation(Dial())), {}),
        (lambda: HandWritten(Dial()), {}),
        (lambda: AsyncVectorEnv([cleanrl_stack]), {}),
        (cleanrl_stack, {"normalize_observations": False}),
    ],
)
def test_statistics_that_cannot_be_replaced_are_refused_before_training(env, settings):
    with pytest.raises(a3c.BadInput, match="running statistics"):
        plan_for(env, **settings)


class OwnNormalizeReward(NormalizeReward):
    pass


def rich():
    return TransformReward(Counter(4), lambda reward: 100 * reward)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: OwnNormalizeReward(rich()), {}),
        (rich, {"wrapper": [NormalizeReward], "skip_rate": 2}),
        (
            lambda: SyncVectorEnv([lambda: NormalizeReward(rich())] * 2, autoreset_mode="SameStep"),
            {},
        ),
        (lambda: vector.NormalizeReward(SyncVectorEnv([rich] * 2)), {}),
    ],
)
def test_normalized_rewards_are_learned_from_and_raw_ones_are_scored(env, settings, train):
    worker, _ = worker_for(env, num_steps=20, **settings)
    rollout = collect(worker)
    assert 0 < rollout.rewards[10:][rollout.valid[10:]].max() < 10
    assert {episode.score for episode in worker.link.report.recent} == {400}
    result = train(env, **settings)
    assert {row["reward_mean"] for row in rows(result.log_dir, "test")} == {400}


@pytest.mark.slow
def test_a_model_of_an_earlier_release_keeps_its_wrappers_as_they_were(train, capsys):
    result = train(Dial, wrapper=[NormalizeObservation], run_name="old")
    content = saved(result.last_model)
    content["task"]["game"] = content["task"].pop("atari")
    del content["task"]["normalized"], content["settings"]["wrapper_statistics"]
    torch.save(content | {"format_version": 3}, result.last_model)
    assert abs(a3c.load(result.last_model).wrap(Dial()).reset()[0]) < 10
    assert a3c.train(resume="old", max_steps=400).steps >= 400
    assert "statistics that no model saves" in capsys.readouterr().err
