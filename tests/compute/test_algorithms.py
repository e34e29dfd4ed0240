"""Each algorithm computes the same on the compiled path as in torch."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c

from support import collect, mean_gradient, update, worker_for
from toy_envs import Line

pytestmark = pytest.mark.slow


class Noisy(gymnasium.Env):
    """Random observations of any spaces. Its episodes terminate or time out at random."""

    def __init__(self, observations, actions, masks):
        self.observation_space, self.action_space, self._masks = observations, actions, masks

    def _info(self):
        if not self._masks:
            return {}
        mask = self.np_random.random(self.action_space.n) < 0.5
        mask[self.np_random.integers(len(mask))] = True
        return {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), self._info()

    def step(self, action):
        terminated, truncated = (self.np_random.random(2) < 0.08).tolist()
        reward = self.np_random.normal()
        return self.observation_space.sample(), reward, terminated, truncated, self._info()


def random_env(chance, kind):
    def size():
        return chance.choice([2, 3, 5, 9, 18])

    def box(dtype=np.float32):
        return spaces.Box(-2, 3, (size(),), dtype)

    parts = {"a": box(), "b": spaces.Discrete(size()), "c": spaces.MultiBinary(size())}
    observations = chance.choice([box(), box(np.float64), spaces.Dict(parts)])
    actions = {
        "discrete": spaces.Discrete(size()),
        "masked": spaces.Discrete(size()),
        "choices": spaces.MultiDiscrete([size(), size(), 2]),
        "box": box(),
        "mixed": spaces.Tuple([spaces.Discrete(size()), box()]),
    }[kind]
    return lambda: Noisy(observations, actions, kind == "masked")


REPLAY = {"warmup_steps": 0, "batch_size": 21, "updates_per_step": 0.1, "epsilon": 0.3}
CASES = {
    "a3c": ("masked", {}),
    "a3c, V-trace": ("mixed", {"algo": "impala", "amsgrad": True}),
    "ppo": ("box", {"algo": "ppo", "epochs": 1, "layer_norm": False}),
    "ppo, LSTM": ("choices", {"algo": "ppo", "epochs": 1, "recurrent": True}),
    "sac": ("box", {"algo": "sac", **REPLAY}),
    "td3": ("box", {"algo": "td3", **REPLAY}),
    "dqn": ("masked", {"algo": "dqn", **REPLAY}),
    "bc, LSTM": ("discrete", {"algo": "bc", "epochs": 1, "recurrent": True}),
    "gail": ("mixed", {"algo": "gail", "epochs": 1}),
}


def learn(env, seed, rollouts, **settings):
    """The weights hardly move, so that rounding does not set the two paths apart."""
    torch.manual_seed(seed)
    worker, model = worker_for(env, lr=1e-7, **settings)
    with torch.no_grad():
        for parameter in worker.weights.shared_network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    history = []
    for _ in range(rollouts):
        rollout = collect(worker)
        history.append((rollout, update(worker, rollout)))
    return worker, model, history


def assert_same_learning(env, seed, rollouts=8, **settings):
    (worker, model, ours), (reference, expected_model, theirs) = (
        learn(env, seed, rollouts, compile=x, **settings) for x in (True, False)
    )
    compilers = worker.weights.compiler, worker.weights.update_compiler
    assert [x.failures for x in compilers] == [[], []]
    variants = [x for each in compilers for f in each._variants.values() for x in f.values()]
    assert any(x.program for x in variants) and all(x.program for x in variants if x.calls > 4)
    for (rollout, metrics), (expected, expected_metrics) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(rollout.actions, expected.actions, atol=1e-3)
        np.testing.assert_allclose(rollout.values, expected.values, atol=1e-3)
        assert metrics == pytest.approx(expected_metrics, rel=1e-3, abs=1e-4, nan_ok=True)
    gradient, expected = mean_gradient(worker), mean_gradient(reference)
    assert (gradient - expected).norm() <= 1e-3 * expected.norm()
    torch.testing.assert_close(model.weights, expected_model.weights, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_gradients_are_equal_over_random_spaces_and_sizes(case, cpu, request):
    chance, (kind, settings) = random.Random(request.node.name), CASES[case]
    env = random_env(chance, kind)
    sizes = {"hidden_size": chance.choice([7, 16, 40]), "layers": chance.choice([1, 2])}
    sizes |= {"envs_per_worker": chance.choice([2, 4, 6]), "num_steps": chance.choice([3, 4])}
    if settings.get("algo") in ("bc", "gail"):
        a3c.record(lambda _, env: env.action_space.sample(), env, "shown.npz", 8)
        sizes |= {"demonstrations": "shown.npz", "demonstration_batch": 33}
    assert_same_learning(env, chance.getrandbits(16), **sizes, **settings)


def test_random_search_acts_the_same():
    env = random_env(random.Random(0), "mixed")
    assert_same_learning(env, 0, 4, algo="ars", layers=1, envs_per_worker=4, optimizer="adam")


def test_hindsight_learns_the_same():
    settings = {"algo": "ddpg", "envs_per_worker": 2, "num_steps": 8, "hidden_size": 16, **REPLAY}

    def env():
        line = Line()
        line.action_space = spaces.Box(-1, 1, (2,))
        return line

    assert_same_learning(env, 0, her="future", **settings)
