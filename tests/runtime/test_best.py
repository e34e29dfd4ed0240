"""What best.pt holds."""

from pathlib import Path

import pytest
from life_envs import OnlyOne, Weather

import a3c
from a3c.experience import episodes as games

from support import rows, saved


def test_a_worse_model_that_meets_the_target_does_not_replace_it(train):
    Path("weather").write_text("5")
    best = train(Weather).best_model.read_bytes()
    Path("weather").write_text("1")
    result = train(Weather, resume=True, target_reward=2, max_steps="1M")
    assert (result.stop_reason, result.best_reward) == ("target_reward", 15)
    assert result.best_model.read_bytes() == best


@pytest.mark.parametrize("change", [{"env_kwargs": {"reward": 1 / 3}}, {"max_episode_length": 1}])
def test_another_game_starts_the_ranking_again(train, change, capsys):
    old = train("toy_envs:Scripted-v0").best_model.read_bytes()
    result = train("toy_envs:Scripted-v0", resume=True, max_steps=512, **change)
    assert result.best_reward == saved(result.best_model)["score"]["reward_mean"] == 1
    assert result.best_model.with_name("best-1.pt").read_bytes() == old
    output, errors = capsys.readouterr()
    assert "best-1.pt" in errors and "optimistic" in output


@pytest.mark.parametrize("workers", [0, 1])
def test_with_no_tester_it_follows_the_training_score(train, workers):
    settings = {"workers": workers, "envs_per_worker": 1, "eval_episodes": 0}
    result = train(OnlyOne, target_reward=4.5, max_time=100, **settings)
    assert result.stop_reason == "target_reward" and not rows(result.log_dir, "test")
    assert result.best_reward == max(x.get("train_reward", 0) for x in rows(result.log_dir))
    assert a3c.evaluate(result.best_model, 1).mean == 5


def test_forfeits_are_counted_and_the_papers_rules_have_none(train, monkeypatch, cli):
    monkeypatch.setattr(games, "STALL_STEPS", 5)
    result = train("PongNoFrameskip-v4", max_episode_length=20, max_steps=8, backend="ale")
    assert rows(result.log_dir, "test")[-1]["forfeits"] == 2
    assert "2 of 2 forfeited" in (result.log_dir / "test.log").read_text()
    scoring = "eval", "--model", result.best_model, "-ne", 1, "-w", 0
    assert "1 of 1 episodes stalled" in cli(*scoring)[1]
    assert '"forfeits": 0' in cli(*scoring, "--paper-rules", "--json")[1]
