import pytest
import torch
from torch import nn

import a3c
from a3c.policy.convolutions import Cnn

from support import plan_for

SHAPES = [(52, 40, 4), (16, 16, 1), (17, 63, 3), (96, 96, 3), (65, 128, 2), (7, 7, 3), (3, 30, 2)]


def gradients(cnn, features):
    weights = torch.linspace(-1, 1, features.numel()).view_as(features)
    return torch.autograd.grad((features * weights).sum(), list(cnn.parameters()))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("model", ["small", "pooled"])
def test_known_convolutions_give_autograds_features_and_gradients(model, shape):
    torch.manual_seed(0)
    cnn, images = Cnn(model, shape, 8), torch.randn(3, *shape)
    with torch.no_grad():
        known = cnn.convolve(images)
    plain, reused = cnn(images), cnn(images, known)
    torch.testing.assert_close(reused, plain)
    torch.testing.assert_close(gradients(cnn, reused), gradients(cnn, plain))


def test_the_pooled_network_takes_the_maximum_after_each_relu():
    torch.manual_seed(0)
    cnn, images = Cnn("pooled", (52, 40, 4), 8), torch.randn(3, 52, 40, 4)
    maps = images.permute(0, 3, 1, 2)
    for number, layer in enumerate(cnn.convolutions):
        if number == 1:
            maps = maps + cnn.positions.view(13, 10, 16).permute(2, 0, 1)
        maps = nn.MaxPool2d(3, 2, 1)(layer(maps).relu())
    assert maps.shape[1:] == (128, 4, 3)
    torch.testing.assert_close(cnn(images), cnn.dense(maps.permute(0, 2, 3, 1).flatten(1)))


def test_a_grid_keeps_every_cell():
    (maps,) = Cnn("pooled", (6, 7, 2), 8).convolve(torch.zeros(1, 6, 7, 2))
    assert maps.shape[2:] == (6, 7)


@pytest.mark.parametrize(
    ("algo", "model"),
    [(algo, "pooled") for algo in ("a3c", "ppo", "impala")]
    + [(algo, "small") for algo in ("dqn", "bc", "gail")],
)
def test_each_algorithm_has_its_default_network_on_images(algo, model):
    env, settings = "toy_envs:Pictures", {}
    if algo in ("bc", "gail"):
        a3c.evaluate("random", 2, env=env, record="demos.npz", workers=0)
        settings = {"demonstrations": "demos.npz"}
    assert plan_for(env, algo=algo, **settings).settings.network.model == model
