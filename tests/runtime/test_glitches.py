"""Absurd test scores do not rank, and a real change of scale does."""

import a3c
from a3c.envs.batch import Episode
from a3c.tester.glitches import GlitchFilter


def found(glitches, *scores):
    return [game.score for game in glitches.find([Episode(x, 1, None, False) for x in scores])]


def test_several_games_may_be_hit_in_each_test():
    glitches = GlitchFilter()
    for _ in range(2):
        assert found(glitches, 5, 1e9, -1e9, 4) == [1e9, -1e9]
        assert found(glitches, 6, 0) == []
    assert glitches.is_absurd(1e9)


def test_scores_that_come_back_are_real():
    glitches = GlitchFilter()
    assert found(glitches, 0, 0) == found(glitches, -0.01, -0.01) == []
    assert found(glitches, 1000, 1000) == [1000, 1000]
    assert found(glitches, 1000, -0.01) == found(glitches, 1000) == []
    assert not glitches.is_absurd(1000)


def test_a_training_game_that_is_judged_twice_has_not_come_back():
    glitches, games = GlitchFilter(), [Episode(x, 1, None, False) for x in (5, 1e9, 4)]
    assert glitches.find(games) == glitches.find(games) == [games[1]]


def test_a_spike_in_every_test_env_does_not_hold_the_best_model():
    spike = {"where": "a reward", "reward": 1e9}
    result = a3c.train("rough_envs:Spiky", env_kwargs=spike, workers=0, max_steps=4000)
    assert 0 < result.best_reward <= 10
