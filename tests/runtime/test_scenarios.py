"""An env whose episodes follow from its earlier ones is not scored on copies of its first."""

import gymnasium
import numpy as np
import pytest
import torch
from settings_envs import Paid

import a3c

from support import saved


class Days(Paid):
    """Pays 1, 2, 3 and 4 in turn, and moves on as an episode ends."""

    def step(self, action):
        pay, self.wage = self.wage, self.wage % 4 + 1
        return np.float32([0]), pay, True, False, {}


class Dice(Paid):
    """Ignores the seed, and draws from a generator of its own."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def step(self, action):
        return np.float32([0]), self.random.random(), True, False, {}


class Tiring(gymnasium.Wrapper):
    """Pays less after each reset, so its state outlasts an episode."""

    resets = 0

    def reset(self, **keywords):
        self.resets += 1
        return super().reset(**keywords)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward / self.resets, *rest


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_a_scenario_may_change_as_an_episode_ends(train, workers):
    run = train(Days, eval_episodes=4, workers=workers)
    assert (run.best_reward, run.final_reward) == (2.5, 2.5)
    assert a3c.evaluate(run, 6, workers=workers).returns == [1, 2, 3, 4, 1, 2]
    assert a3c.evaluate("random", 6, env=Days).returns == [1, 2, 3, 4, 1, 2]


def test_an_envs_own_generator_gives_each_episode_new_numbers(train):
    run = train(Dice, eval_episodes=4)
    assert saved(run.best_model)["score"]["reward_std"] > 0.05
    assert a3c.evaluate(run, 6).returns == pytest.approx(np.random.default_rng(0).random(6))


def test_a_model_of_an_earlier_release_gets_new_wrappers_for_each_episode(train):
    model = train(Paid, wrapper=[Tiring], env_kwargs={"length": 1}).best_model
    assert a3c.evaluate(model, 2).returns == [1, 0.5]
    content = saved(model)
    content["task"]["game"] = content["task"].pop("atari")
    del content["task"]["normalized"], content["settings"]["wrapper_statistics"]
    torch.save(content | {"format_version": 3}, model)
    assert a3c.evaluate(model, 2).returns == [1, 1]
