import copy

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import a3c
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.descriptions import describe_space
from a3c.envs.spaces.observations import ObservationCodec

from toy_envs import AnySpaces

VECTOR, CHOICE = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)
MIXED = spaces.Dict(
    camera=spaces.Box(0, 255, (24, 20, 3), np.uint8),
    state=spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 1, (2, 2), np.float64)]),
)
CASES = {
    "choices": (spaces.Discrete(4, start=-1), spaces.Discrete(3, start=7)),
    "many choices": (spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([[2, 5], [3, 2]])),
    "bits": (spaces.MultiBinary(4), spaces.MultiBinary([2, 2])),
    "scalars": (spaces.Box(0, 1, ()), spaces.Box(-3, 5, ())),
    "odd bounds": (
        VECTOR,
        spaces.Box(np.float32([-np.inf, 0, 5]), np.float32([np.inf, np.inf, 6])),
    ),
    "whole numbers": (spaces.Box(0, 9, (2,), np.int64), spaces.Box(-2, 2, (2,), np.int64)),
    "channels first": (spaces.Box(0, 1, (2, 32, 32)), CHOICE),
    "grey image": (spaces.Box(0, 255, (16, 16), np.uint8), CHOICE),
    "small grid": (spaces.Box(0, 9, (7, 7, 3), np.uint8), CHOICE),
    "mixed": (MIXED, VECTOR),
}


def factory(observations, actions):
    return lambda: AnySpaces(copy.deepcopy(observations), actions)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_any_spaces_train_play_and_export(case, train, cli):
    observations, actions = CASES[case]
    recurrent = case in ("mixed", "bits")
    result = train(factory(observations, actions), algo="ppo", recurrent=recurrent, lr=0.01)
    assert a3c.evaluate(result.best_model, 2).returns == [5, 5]
    assert cli("export", result.last_model, "--out", "policy.onnx")[0] == 0

    policy, session = a3c.load(result.last_model), onnxruntime.InferenceSession("policy.onnx")
    state, onnx_state = None, np.zeros((1, policy.network.state_size), np.float32)
    observations.seed(0)
    for _ in range(5):
        observation = observations.sample()
        action, state = policy.act(observation, state)
        assert actions.contains(np.asarray(action))
        arrays = (
            [observation["camera"], *observation["state"]] if case == "mixed" else [observation]
        )
        feed = {
            wanted.name: np.array([x])
            for wanted, x in zip(session.get_inputs(), [*arrays, onnx_state[0]], strict=False)
        }
        outputs = session.run(None, feed)
        np.testing.assert_allclose(outputs[0][0], action, atol=1e-4)
        onnx_state = outputs[-1] if recurrent else onnx_state


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", "tiny", "small", "pooled", "paper", "nature"])
@pytest.mark.parametrize("recurrent", [False, True])
def test_every_network_takes_large_images(model, recurrent, train):
    env = factory(spaces.Box(0, 255, (150, 200, 3), np.uint8), CHOICE)
    result = train(env, model=model, recurrent=recurrent, hidden_size=16, num_steps=4, max_steps=48)
    policy = a3c.load(result.last_model)
    assert policy.act(np.zeros((150, 200, 3), np.uint8))[0] in (0, 1)
    assert (policy.network.state_size > 0) == recurrent


def test_actions_span_their_bounds():
    box = spaces.Box(np.float32([0, -100]), np.float32([1, 300]))
    decoded = ActionCodec(describe_space(box, bounds=True)).decode(np.array([[-1, 0], [5, 1]]))
    assert decoded.tolist() == [[0, 100], [1, 300]]


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset", "prize"), [(1e-6, 0, 1e6), (1e7, 1e9, 1e-6)])
def test_learning_does_not_depend_on_scale(scale, offset, prize, train):
    kwargs = {"scale": scale, "offset": offset, "prize": prize}
    result = train("toy_envs:Sign-v0", env_kwargs=kwargs, max_steps=2000, eval_episodes=20)
    assert a3c.evaluate(result.last_model, 20).mean == pytest.approx(prize)


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        (VECTOR, spaces.Box(0, 1, (4,)), r"shape is \(4,\), not \(3,\)"),
        (CHOICE, spaces.Discrete(1, start=9), "9 is not in 0..1"),
        (MIXED, spaces.Dict(other=VECTOR), r"observation\['camera'\]"),
        (spaces.Text(5), spaces.Text(5), "Text observation space is not supported"),
    ],
)
def test_an_env_that_misfits_its_space_is_named_as_the_cause(declared, given, message, train):
    class Misfit(AnySpaces):
        def reset(self, **options):
            return given.sample(), {}

    with pytest.raises(a3c.BadInput, match=message):
        train(lambda: Misfit(declared, CHOICE))


def test_deep_frame_stacks_are_shrunk_and_tables_are_left_whole():
    stack = ObservationCodec(describe_space(spaces.Box(0, 255, (6, 210, 160), np.uint8)))
    encoded = stack.empty(1)
    stack.encode(
        np.arange(6, dtype=np.uint8)[:, None, None] * np.ones((210, 160), np.uint8), encoded, 0
    )
    images = encoded["observation"]
    assert images.shape == (1, 84, 84, 6) and (images == np.arange(6)).all()
    table = ObservationCodec(describe_space(spaces.Box(-np.inf, np.inf, (200, 20))))
    assert table.parts == {"vector": ((4000,), "float32")}
