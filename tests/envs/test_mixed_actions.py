import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import a3c

from toy_envs import AnySpaces

VECTOR = spaces.Box(-1, 1, (3,))


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "keyed"), [("a3c", False), ("ppo", True), ("impala", True)])
def test_actor_critics_learn_both_parts_of_a_mixed_action(algo, keyed, train):
    settings = {"algo": algo, "env_kwargs": {"keyed": keyed}, "lr": 3e-3, "num_steps": 16}
    result = train("mask_envs:Throw", max_steps=12_000, **settings)
    assert a3c.evaluate(result.last_model, 40).mean > 0.75  # either part alone gives 0.5 at most


@pytest.mark.slow
def test_a_nested_action_keeps_its_form_in_python_and_onnx(train, cli):
    arm = spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[4, 0]), spaces.Box(2, 3, ())])
    actions = spaces.Dict([("z", spaces.MultiBinary(2)), ("arm", arm), ("a", spaces.Discrete(3))])
    model = train(lambda: AnySpaces(VECTOR, actions), recurrent=True, lr=0.05).last_model
    observation = np.float32([0.5, -1, 0])
    action, _ = a3c.load(model).act(observation)
    assert actions.contains(action) and isinstance(action["arm"], tuple)

    assert cli("export", model, "--out", "policy.onnx")[0] == 0
    session = onnxruntime.InferenceSession("policy.onnx")
    names = ["action.z", "action.arm.0", "action.arm.1", "action.a"]
    feed = {"observation": observation[None], "state": np.zeros((1, 128), np.float32)}
    wanted = [action["z"], *action["arm"], action["a"]]
    for output, part in zip(session.run(names, feed), wanted, strict=True):
        np.testing.assert_allclose(output[0], part, atol=1e-5)


def test_other_algorithms_take_parts_of_their_own_kind_only(train):
    boxes = spaces.Tuple([VECTOR, spaces.Box(5, 6, (2, 2))])
    model = train(lambda: AnySpaces(VECTOR, boxes), algo="sac", max_steps=32).last_model
    assert boxes.contains(a3c.load(model).act(np.zeros(3))[0])
    with pytest.raises(a3c.BadInput, match="both discrete and continuous parts; use one of a3c"):
        train("mask_envs:Throw", algo="sac")


@pytest.mark.parametrize(
    ("low", "high", "first"),
    [(-1, 1, 0), (0, 1, 0), (-4, 0, 0), (-1, 9, 0), (0, np.inf, 0), (10, 20, 15), (0, 0, 0)],
)
def test_a_real_action_starts_at_zero_if_its_bounds_hold_that(low, high, first, train):
    actions = spaces.Tuple([spaces.Discrete(2), spaces.Box(low, high, (1,))])
    model = train(lambda: AnySpaces(VECTOR, actions), lr=0).last_model
    (_, real), _ = a3c.load(model).act(np.zeros(3, np.float32))
    assert real == pytest.approx(first, abs=0.15)
