"""What an encoder is given."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from a3c.policy.layers import mlp, normed_relu
from a3c.policy.normalizer import FrameDifferences

from support import collect, update, worker_for


class Rover(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (20, 24, 3), np.uint8),
        gear=spaces.Discrete(3),
        speed=spaces.Box(-9, 9, (2,)),
    )

    def reset(self, *, seed=None, options=None):
        return {"camera": np.zeros((20, 24, 3), np.uint8), "gear": 1, "speed": np.full(2, 7.0)}, {}

    def step(self, action):
        return self.reset()[0], float(action), False, False, {}


@pytest.mark.parametrize(
    ("named", "shapes", "values"),
    [
        (True, {"camera": (3, 20, 24), "gear": (3,), "speed": (2,)}, {"speed": [7, 7]}),
        (False, {"image0": (3, 20, 24), "vector": (5,)}, {"vector": [0, 1, 0, 7, 7]}),
    ],
)
def test_a_users_encoder_may_ask_for_the_named_parts(named, shapes, values):
    batches = []

    class Encoder(nn.Linear):
        named_parts = named

        def __init__(self, given):
            assert given == shapes
            super().__init__(3 * 20 * 24 + 5, 4)

        def forward(self, parts):
            batches.append(parts)
            return super().forward(torch.cat([x.flatten(1) for x in parts.values()], 1))

    worker, _ = worker_for(Rover, encoder=Encoder, without="all", num_steps=2)
    assert update(worker, collect(worker))["grad_norm"] > 0
    assert {key: x.shape[1:] for key, x in batches[-1].items()} == shapes
    assert {key: batches[-1][key][0].tolist() for key in values} == values


def test_frame_differences_follow_their_inputs_device():
    stacks = torch.zeros(2, 4, 4, 3, dtype=torch.uint8, device="meta")
    assert FrameDifferences((4, 4, 3))(stacks).device == stacks.device


@pytest.mark.parametrize("inputs", [1, 2])
def test_a_new_mlp_with_layer_norm_tells_a_large_input_from_a_small_one(inputs):
    torch.manual_seed(0)
    features = mlp(inputs, 64, 2, normed_relu)(torch.tensor([[1.0], [3.0]]).expand(2, inputs))
    assert (features[0] - features[1]).norm() > 0.1 * features[0].norm()
