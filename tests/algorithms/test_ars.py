import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import a3c

from support import collect, plan_for, update, worker_for


class Lever(gymnasium.Env):
    """Pays the sum of its actions, at the end of an episode that outlasts a rollout."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        self.pulls = []
        return np.zeros(1), {}

    def step(self, action):
        self.pulls.append(action[0])
        ended = len(self.pulls) == 7
        return np.zeros(1), sum(self.pulls) * ended, ended, False, {}


def test_a_step_follows_the_papers_formula():
    settings = {"envs_per_worker": 9, "num_steps": 3, "lr": 0.1, "delta_std": 0.5, "top_share": 0.5}
    settings["decay_steps"] = None
    worker, model = worker_for(Lever, algo="ars", normalize_observations=False, **settings)
    bias = model.layout.view(model.weights, "actor.bias")
    for _ in range(2):  # the second trial must not inherit the first one's half-played episodes
        before, rollouts = bias.item(), []
        for _ in range(3):
            assert bias.item() == before
            rollouts.append(collect(worker))
            update(worker, rollouts[-1])
        pulls = rollouts[0].actions[0, :8, 0].reshape(2, 4)
        directions, returns = (pulls[0] - before) / 0.5, 7 * pulls
        np.testing.assert_allclose(pulls.mean(0), before, atol=1e-6)
        top = np.argsort(-returns.max(0))[:2]
        step = 0.1 / (2 * returns[:, top].std()) * (returns[0] - returns[1])[top] @ directions[top]
        assert bias.item() - before == pytest.approx(step, rel=1e-4)


def test_among_pairs_at_the_ceiling_those_with_a_worse_side_make_the_step():
    worker, model = worker_for(Lever, algo="ars", top_share=0.25)
    collect(worker)
    direction = worker.algorithm._directions[2, -1].item()
    worker.algorithm._step(np.array([9, 9, 9, 9, 9, 9, 4, 9.0]))
    assert model.layout.view(model.weights, "actor.bias").item() == pytest.approx(0.4 * direction)


def test_wide_and_narrow_layers_outputs_vary_alike():
    network = plan_for("CartPole-v1", algo="ars", layers=1, hidden_size=64).new_network()
    weights, bias, last_weights, last_bias = network.perturbation_stds().split(
        [4 * 64, 64, 64 * 2, 2]
    )
    for spreads, wanted in (weights, 0.5), (bias, 0.05), (last_weights, 0.125), (last_bias, 0.0125):
        assert spreads.numpy() == pytest.approx(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("layers", [0, 2])
def test_a_variant_acts_as_the_changed_network_would(layers):
    network = plan_for("mask_envs:Throw", algo="ars", layers=layers).new_network()
    centre = parameters_to_vector(network.parameters()).detach()
    changes, seen = torch.randn(5, len(centre)), {"observation": torch.randn(5, 1)}
    together = network.act_as(network.variants(changes), seen)
    for i, change in enumerate(changes):
        vector_to_parameters(centre + change, network.parameters())
        torch.testing.assert_close(together[i], network.act(seen, None, True)[0][i])


def test_a_vector_envs_reset_step_is_no_episode():
    class Opaque(VectorWrapper):
        """A wrapper with a reset of its own is never asked to reset only some envs."""

        def reset(self, **keywords):
            return super().reset(**keywords)

    def env():
        return Opaque(SyncVectorEnv([Lever] * 4))

    worker, _ = worker_for(env, algo="ars", normalize_observations=False, num_steps=16)
    rollout = collect(worker)
    assert not rollout.valid.all()
    spread = update(worker, rollout)["return_std"]
    assert spread == pytest.approx(7 * rollout.actions[0].std(), rel=1e-4)


def test_it_learns_cartpole_with_a_linear_policy(train):
    result = train(algo="ars", envs_per_worker=8, target_reward=200, max_steps="40k")
    assert result.stop_reason == "target_reward"
    assert sum(x.numel() for x in a3c.load(result.best_model).network.parameters()) == 10


def test_each_of_many_workers_keeps_its_pairs():
    assert plan_for("CartPole-v1", algo="ars", workers=32).settings.rollouts.envs_per_worker == 4
    with pytest.raises(a3c.BadInput, match="ARS needs 4 envs a worker"):
        plan_for("CartPole-v1", algo="ars", envs_per_worker=1)
