"""A function, or random actions, scored on the same episodes as a model."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from sim_envs import Bonus, Counter

import a3c

from toy_envs import AnySpaces

DOORS = "mask_envs:Doors"


@pytest.mark.slow
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_models_own_actions_get_its_own_returns(env, train):
    model = train(env, max_episode_length=30, skip_rate=2, lr=0.01).last_model
    policy, wanted = a3c.load(model), a3c.evaluate(model, 6, seed=3)

    def act(observation):
        return policy.act(observation)[0]

    like = a3c.evaluate(act, 6, seed=3, like=model)
    alone = a3c.evaluate(act, 6, seed=3, env=env, max_episode_length=30, skip_rate=2)
    assert like == alone and like.returns == pytest.approx(wanted.returns, rel=1e-4)
    assert len(set(wanted.returns)) > 1


def test_a_function_gets_the_mask_the_info_and_the_env():
    def highest(observation, env, mask, info):
        assert mask.tolist() == info["action_mask"].tolist() == env.mask().tolist()
        return mask.nonzero()[0].max()

    assert a3c.evaluate(highest, 3, env=DOORS).returns == [6, 6, 6]
    with pytest.raises(a3c.BadInput, match="the policy returned 9"):
        a3c.evaluate(lambda _: 9, env=DOORS)


def test_a_function_plays_one_episode_after_another_on_a_lent_env():
    seen, env = [], Bonus(Counter(3), add=1)
    env.close = pytest.fail
    scores = a3c.evaluate(lambda x: seen.append(x.item()) or 0, 8, env=env)
    assert scores.returns == [6] * 8 and seen == [0, 1, 2] * 8


def test_a_function_plays_a_vector_env():
    def legal(observation, mask):
        assert observation.shape == (1,)
        return mask.argmax()

    scores = a3c.evaluate(legal, 3, env="sim_envs:Counters", env_kwargs={"mode": "SAME_STEP"})
    assert scores.lengths == [2, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["info", "method", "observation"])
def test_random_actions_are_legal_and_repeat_with_the_seed(place):
    doors = {"env": DOORS, "env_kwargs": {"place": place, "sizes": [3, 4]}}  # it raises if illegal
    scores = a3c.evaluate("random", **doors)
    assert 3 < scores.mean < 5 and scores == a3c.evaluate("random", **doors)


def test_random_actions_fill_their_space():
    taken = []

    class Noting(gymnasium.ActionWrapper):
        def action(self, action):
            taken.append([action[0], *action[1]])
            return action

    actions = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(2, 6, (1,))])
    a3c.evaluate("random", 60, env=lambda: Noting(AnySpaces(spaces.Discrete(2), actions)))
    np.testing.assert_allclose(np.quantile(taken, [0, 0.5, 1], 0), [[-1, 2], [0, 4], [1, 6]], 0.1)


@pytest.mark.slow
def test_atari_gives_a_function_the_frames_that_a_model_sees():
    def idle(frames):
        assert frames.shape == (52, 40, 4)
        return 0

    for baseline in (idle, "random"):
        assert a3c.evaluate(baseline, 1, env="ALE/Pong-v5", max_episode_length=80).mean == -1


@pytest.mark.slow
def test_the_command_scores_a_function_or_random(train, cli):
    Path("pole_rule.py").write_text("def lean(x):\n    return int(x[2] + x[3] > 0)\n")
    model = train(max_episode_length=40).best_model

    def mean(*flags):
        return json.loads(cli("eval", "--json", "-ne", 8, *flags)[1])["mean"]

    assert mean("--policy", "pole_rule:lean", "--model", model) == 40
    assert mean("--policy", "pole_rule:lean", "--env", "CartPole-v1") > 200
    assert 10 < mean("--policy", "random", "--env", "CartPole-v1") < 40
    status, _, errors = cli("eval", "--policy", "pole_rule:lien", "--env", "CartPole-v1")
    assert status == 2 and "cannot find the policy" in errors


def test_scores_print_as_one_line():
    scores = a3c.Scores([1.0, 3.0] * 50, [5] * 100, success_rate=0.5, cut_short=2)
    start, end = repr(scores).split("), ")
    assert start.startswith("Scores(mean=2, confidence_interval=(1.80") and ", 2.19" in start
    assert end == "std=1, episodes=100, success_rate=0.5, cut_short=2)"
