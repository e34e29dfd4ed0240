"""The steps that are differentiated by hand, against those of autograd."""

import pytest
import torch
from sim_envs import Slide

from support import collect, mean_gradient, update, worker_for

SMALL = {"warmup_steps": 0, "hidden_size": 24, "batch_size": 32, "envs_per_worker": 4}
SMALL |= {"max_episode_length": 6}


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("Hopper-v5", {"algo": "sac"}),
        ("Pendulum-v1", {"algo": "sac", "layers": 3, "layer_norm": True, "whiten": True}),
        ("Hopper-v5", {"algo": "td3", "layers": 1, "action_penalty": 0.5}),
        (Slide, {"algo": "ddpg", "her": True}),
        ("Taxi-v4", {"algo": "dqn"}),
        ("CartPole-v1", {"algo": "dqn", "layers": 1}),
    ],
)
def test_they_give_the_same_gradients_and_figures(env, settings):
    results = []
    for by_hand in (True, False):
        torch.manual_seed(0)
        worker, model = worker_for(env, num_steps=8, updates_per_step=1 / 8, **SMALL | settings)
        assert worker.algorithm.fast
        if not by_hand:
            worker.algorithm.fast = None
        for name, x in worker.algorithm.network.named_parameters():
            if not name.startswith("temperature"):  # far from the start, where much is near zero
                model.layout.view(model.weights, name).add_(0.3 * torch.randn(x.shape))
        results.append((update(worker, collect(worker)), mean_gradient(worker)))
        assert worker.algorithm.updates == 4
    (figures, gradient), (plain_figures, plain_gradient) = results
    assert figures == pytest.approx(plain_figures, rel=1e-3)
    torch.testing.assert_close(gradient, plain_gradient, rtol=1e-2, atol=1e-4)


def test_other_networks_keep_to_autograd():
    assert not worker_for("CartPole-v1", algo="dqn", encoder="toy_envs:TinyEncoder")[
        0
    ].algorithm.fast
