import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from mask_envs import Doors

import a3c
from a3c.envs.spaces.observations import ObservationCodec

from support import plan_for
from toy_envs import AnySpaces

DOORS, NO_SKIP = "mask_envs:Doors", "BreakoutNoFrameskip-v4"


@pytest.mark.parametrize(
    "settings", [{"recurrent": True, "frame_stack": 2}, {"skip_rate": 3}, {"algo": "dqn"}]
)
def test_a_batch_acts_as_its_envs_would_alone(settings, train):
    policy = a3c.load(train("Blackjack-v1", lr=0.05, **settings).last_model)
    envs = gymnasium.make_vec("Blackjack-v1", 5, vector_kwargs={"autoreset_mode": "SameStep"})
    (observations, _), together, alone = envs.reset(seed=0), None, [None] * 5
    for _ in range(12):
        rows = list(zip(*observations, strict=True))
        values = policy.value(rows, together, batch=True)
        shares = policy.probabilities(observations, together, batch=True)
        actions, together = policy.act(observations, together, batch=True)
        for i, row in enumerate(rows):
            assert policy.value(row, alone[i]) == pytest.approx(values[i], abs=1e-4)
            np.testing.assert_allclose(policy.probabilities(row, alone[i]), shares[i], atol=1e-4)
            action, alone[i] = policy.act(row, alone[i])
            assert action == actions[i]
        observations, _, over, _, _ = envs.step(actions)
        for i in over.nonzero()[0]:
            together[i] = alone[i] = None


@pytest.mark.slow
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Discrete(5, start=-2),
        spaces.Dict(a=spaces.MultiDiscrete([2, 3], start=[1, 4]), b=spaces.MultiBinary(2)),
        spaces.Tuple([spaces.Box(0, 9, (1,), np.uint8), spaces.Discrete(3)]),
    ],
    ids=str,
)
def test_a_batch_of_arrays_is_encoded_whole_and_as_its_rows_are(space, train, monkeypatch):
    policy = a3c.load(train(lambda: AnySpaces(space, spaces.Box(-1, 1)), lr=0.05).last_model)
    batched = batch_space(space, 7)
    batched.seed(0)
    batch = batched.sample()
    alone = [policy.act(row)[0] for row in iterate(batched, batch)]
    monkeypatch.delattr(ObservationCodec, "encode")  # which takes one row
    actions, states = policy.act(batch, batch=True)
    np.testing.assert_allclose(actions, alone, atol=1e-5)
    assert np.ptp(actions) > 1e-4 and isinstance(states, list) and len(states) == 7


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Breakout-v5", "BreakoutNoFrameskip-v4"])
def test_a_wrapped_atari_env_shows_what_training_saw(env_id, train):
    settings = {"backend": "ale", "noop_max": 0, "fire_reset": True, "envs_per_worker": 1}
    policy = a3c.load(train(env_id, max_steps=1, max_episode_length=2, **settings).last_model)
    envs, skips = plan_for(env_id, **settings).envs([1]), "v5" in env_id
    made = [gymnasium.make(x, repeat_action_probability=0) for x in ("ALE/Breakout-v5", NO_SKIP)]
    with pytest.raises(a3c.BadInput, match="use the id it was trained on"):
        policy.wrap(made[skips])
    env, state = policy.wrap(made[not skips]), None
    envs.reset()
    action, state = policy.act(env.reset(seed=1)[0])
    for _ in range(70):  # FIRE is never chosen, and two lives are lost
        envs.step(np.array([[0]]))
        for _ in range(1 if skips else 4):
            screen, *_, info = env.step(0)
            action, state = policy.act(screen, state)
        assert np.array_equal(state.seen["observation"], envs.observation["observation"])
    assert info["lives"] <= 3 and env.action_space.contains(action)


def test_the_value_of_dqn_needs_the_mask(train):
    policy = a3c.load(train(DOORS, algo="dqn").last_model)
    with pytest.raises(a3c.BadInput, match="pass the env's mask"):
        policy.value([0])


@pytest.mark.slow
def test_probabilities_are_those_of_sampling_and_the_value_is_in_rewards(train):
    settings = {"env_kwargs": {"sizes": [2, 3], "length": 1}, "max_steps": 6000, "gamma": 0}
    settings |= {"barrier_coef": 0, "layer_norm": False}  # to become sure, and with no input
    policy = a3c.load(train(DOORS, **settings).last_model)
    seen, mask = np.zeros((1000, 1)), np.tile([1, 1, 1, 0, 1], (1000, 1))
    actions, _ = policy.act(seen, mask=mask, greedy=False, batch=True)
    counts = np.concatenate([np.bincount(actions[:, i], minlength=2 + i) for i in (0, 1)])
    shares = policy.probabilities(seen[0], mask=mask[0])
    np.testing.assert_allclose(shares, counts / 1000, atol=0.05)
    assert shares[3] == counts[3] == 0
    assert policy.value(seen[0]) == pytest.approx(1, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ({"place": "method", "sizes": [3, 4]}, {"recurrent": True}),
        ({"place": "info"}, {"algo": "dqn"}),
        ({"place": "observation"}, {"algo": "ppo"}),
    ],
)
def test_a_graph_obeys_masks_and_gives_more_on_request(env, settings, train, cli):
    model = train(DOORS, env_kwargs=env, lr=0.02, **settings).last_model
    policy, doors, observed = a3c.load(model), Doors(**env), env["place"] == "observation"
    status, output, errors = cli("export", model, "--out", "plain.onnx")
    assert status == 0 and ("  action_mask" in output) != observed and not errors
    flags = "--value", "--probabilities"
    assert cli("export", model, "--out", "more.onnx", *flags)[0] == 0
    session = onnxruntime.InferenceSession("more.onnx")

    (seen, _), state = doors.reset(seed=0), None
    memory = {"state": np.zeros((3, 128), np.float32)} if "recurrent" in settings else {}
    for _ in range(5):
        mask = None if observed else doors.mask()
        if observed:
            feed = {f"observation.{key}": np.array([x] * 3) for key, x in seen.items()}
        else:
            feed = {"observation": np.array([seen] * 3), "action_mask": np.bool([mask] * 3)}
        chosen, *later, shares, value = session.run(None, feed | memory)
        memory = dict(zip(memory, later, strict=True))
        wanted = policy.probabilities(seen, state, mask)
        np.testing.assert_allclose(shares[2], wanted, atol=1e-5)
        assert (wanted > 0).tolist() == doors.mask().tolist()
        assert value[2] == pytest.approx(policy.value(seen, state, mask), abs=1e-4)
        action, state = policy.act(seen, state, mask)
        assert np.array_equal(chosen[2], action)
        seen = doors.step(action)[0]


@pytest.mark.slow
def test_misuse_is_named(train, cli):
    policy, seen = a3c.load(train(DOORS).last_model), np.zeros(1)
    legal = [0, 1, 0, 0]
    for arguments, options, message in [
        ((seen,), {}, "trained with action masks"),
        ((np.zeros((2, 1)), None, [legal, None]), {"batch": True}, "mask is missing"),
        ((np.zeros((2, 1)), None, np.eye(2, 4, 3)), {"batch": True}, "no legal action"),
        ((seen + np.nan, None, legal), {}, "NaN"),
        ((seen, None, [1, 1]), {}, "wrong size"),
        ((seen, None, [0] * 4), {}, "no legal action"),
        ((seen, legal, legal), {}, "a mask is given as mask="),
        ((np.zeros((3, 1)), None, legal), {}, "give batch=True"),
        ((np.zeros((3, 1)), None, [legal] * 2), {"batch": True}, "3 states and 2 masks"),
        ((0.5, None, [legal]), {"batch": True}, "a batch is a list"),
    ]:
        with pytest.raises(a3c.BadInput, match=message):
            policy.act(*arguments, **options)

    model = train("Pendulum-v1", algo="td3", max_steps=16).last_model
    assert a3c.load(model).value(np.zeros((2, 3)), batch=True).shape == (2,)
    with pytest.raises(a3c.BadInput, match="no discrete action"):
        a3c.load(model).act(np.zeros(3), mask=[1])
    for flag in ("--mask", "--probabilities"):
        status, _, errors = cli("export", model, flag)
        assert status == 2 and "discrete action" in errors
    assert not list(model.parent.glob("*.onnx"))
