"""For generated spaces, training, a loaded policy and its exported graph see the same inputs."""

import copy
import enum
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.models.checkpoint import Checkpoint
from a3c.policy.network import as_tensors

from support import collect, worker_for

STEPS = 6
Key = enum.Enum("Key", "SPEED")


class Generator:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def numbers(self):
        dtype = self.pick("float16", "float32", "float64", "int8", "uint8", "int32", "int64")
        offset = self.pick(0, 100, 10**9 if dtype in ("float64", "int32", "int64") else 20)
        return spaces.Box(offset, offset + 9, self.pick((), (1,), (3,), (2, 3)), dtype)

    def image(self):
        sides = self.pick((5, 5), (7, 9), (16, 16), (20, 24), (17, 130))
        channels, stack = self.pick(1, 3, 3, 4), self.pick((), (), (2,))
        shape = self.pick(sides, (*stack, *sides, channels), (*stack, channels, *sides))
        top, dtype = self.pick((255, "uint8"), (255, "uint8"), (1, "float32"), (1, "float64"))
        return self.pick(*[spaces.Box(0, top, shape, dtype)] * 4, spaces.Box(0, 1, shape, bool))

    def choices(self):
        start = int(self.random.integers(-3, 4))
        return self.pick(
            spaces.Discrete(4, start=start),
            spaces.MultiDiscrete([[2, 3], [4, 2]], start=np.full((2, 2), start)),
            spaces.MultiBinary(self.pick(3, (2, 2), (4, 4, 2))),
        )

    def nested(self, depth):
        parts = [self.space(depth - 1) for _ in range(self.pick(1, 2, 3))]
        parts += [spaces.Text(4)] * self.pick(0, 0, 1)
        keys = ["b", 3, "3", "a.b", Key.SPEED, np.int64(0), (1, "x"), ("y",)]
        keys = [keys[i] for i in self.random.permutation(len(keys))]
        return self.pick(spaces.Tuple(parts), spaces.Dict(list(zip(keys, parts, strict=False))))

    def space(self, depth=2):
        nests = [lambda: self.nested(depth)] * 2 * depth
        return self.pick(self.numbers, self.image, self.choices, *nests)()

    def flags(self):
        return {
            "frame_stack": self.pick(1, 1, 3),
            "grayscale": self.pick(False, True),
            "frame_size": self.pick(None, None, (16, 18)),
        }


class Recorded(gymnasium.Env):
    action_space = spaces.Box(-np.inf, np.inf, (4,))

    def __init__(self, space):
        self.observation_space, self.seen = copy.deepcopy(space), []

    def reset(self, *, seed=None, options=None):
        return self.step(None)[0], {}

    def step(self, action):
        self.seen.append(self.observation_space.sample())
        return self.seen[-1], 0.0, False, False, {}


def value_of(leaf, observation):
    for key in leaf.path:
        is_enum = key == str(Key.SPEED)
        observation = observation[Key.SPEED if is_enum else key]
    return np.asarray(observation)


def as_the_docs_say(leaf, value):
    """What a deployer does before the graph: grey, then resize, and the axes as they were."""
    picture = leaf.image
    if not picture or picture.shrunk_shape == value.shape:
        return value
    is_first = picture.layout == "channels-first"
    value = np.moveaxis(value, -3, -1) if is_first else np.atleast_3d(value)
    value = value if value.dtype == np.uint8 else value.astype(np.float32)
    frames = []
    for frame in value.reshape(-1, *value.shape[-3:]):
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if picture.grey else frame
        size = picture.shape[1], picture.shape[0]
        frame = np.atleast_3d(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
        frames.append(np.moveaxis(frame, -1, 0) if is_first else frame)
    return np.reshape(frames, picture.shrunk_shape)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_training_acting_and_the_graph_agree(seed):
    generator = Generator(seed)
    space, flags = generator.space(), generator.flags()
    small = {"envs_per_worker": 1, "num_steps": STEPS, "hidden_size": 8, "drop_unsupported": True}
    worker, _ = worker_for(lambda: Recorded(space), **flags, **small)
    rollout, network = collect(worker), worker.algorithm.network
    encoded = as_tensors({key: x[:, 0] for key, x in rollout.observations.items()})
    worker.weights.update_statistics(network.normalizer.samples(encoded))
    worker.weights.pull()
    with torch.no_grad():
        network.actor.weight *= 100
        trained = network.act(encoded, network.initial_state(STEPS + 1), True)[0].numpy()
    assert len(np.unique(trained, axis=0)) > 1

    Checkpoint(worker.plan.settings, worker.plan.task, network.state_dict()).save(Path("a.pt"))
    policy, state, seen = a3c.load("a.pt"), None, worker._envs.envs[0].seen
    a3c.export("a.pt")
    session = onnxruntime.InferenceSession("a.onnx")
    for t, observation in enumerate(seen):
        action, state = policy.act(observation, state, greedy=True)
        np.testing.assert_allclose(action, trained[t], atol=1e-4)
        feed = {}
        for leaf, wanted in zip(policy.task.observations.leaves, session.get_inputs(), strict=True):
            history = [seen[max(t - age, 0)] for age in reversed(range(leaf.stack))]
            values = [as_the_docs_say(leaf, value_of(leaf, x)) for x in history]
            own = value_of(leaf, observation)
            converted = policy.task.observations.arrays[leaf.key][1]
            values = np.array(values, own.dtype if values[0].shape == own.shape else converted)
            feed[wanted.name] = values[None] if leaf.stack > 1 else values
        np.testing.assert_allclose(session.run(None, feed)[0][0], trained[t], atol=5e-3)
