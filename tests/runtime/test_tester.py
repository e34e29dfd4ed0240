"""What the tester scores, when, and with how many processes."""

from types import SimpleNamespace

import pytest
import torch

from a3c.config.settings import Settings
from a3c.policy.checkpoint import Progress
from a3c.runtime import machine
from a3c.runtime.average import WeightAverage
from a3c.runtime.launch import build_model
from a3c.runtime.saver import Saver
from a3c.runtime.schedule import Schedule
from a3c.runtime.supervisor import Supervisor
from a3c.shared.counters import Counters

from support import plan_for, rows


def test_the_average_cancels_noise_and_lags_by_its_span():
    weights, random = torch.zeros(2), torch.Generator().manual_seed(0)
    average = WeightAverage(weights, 0.05, 0)
    for steps in range(100, 100_001, 100):
        weights.copy_(torch.tensor([steps / 100_000, float(torch.randn((), generator=random))]))
        average.follow(steps)
    trend, noise = average.at(100_000).tolist()
    assert trend == pytest.approx(0.955, abs=0.01) and abs(noise) < 0.4


def test_no_span_gives_the_latest_weights():
    weights = torch.zeros(2)
    average = WeightAverage(weights, 0, 0)
    weights += 3
    assert average.at(10).tolist() == [3, 3]


@pytest.mark.parametrize("span", [0, 0.2])
def test_best_holds_the_average_and_last_the_weights_that_train(train, span):
    result = train(max_steps=2048, eval_average=span, eval_interval="1h")
    best, last = (torch.load(path)["weights"] for path in (result.best_model, result.last_model))
    assert torch.equal(best["actor.weight"], last["actor.weight"]) == (span == 0)


def test_near_the_target_it_borrows_one_evaluation_and_trains_in_between():
    schedule, started = Schedule(Settings(workers=2, target_reward=18), Progress(), 1.0), []
    for second in range(200, 800):
        now, work = Progress(1000 * second, second, second), 2 * second
        if games := schedule.games_due(now, work, True, 800):
            assert 30 * len(started) <= 0.1 * work
            schedule.begin(now)
            schedule.charge(30, work, [800] * games)
            started.append(second)
    assert started == [200, 223, 300, 450, 600, 750]


def test_the_pace_shows_a_rise_before_the_games_end():
    schedule = Schedule(Settings(), Progress(), 1.0)
    for reward_per_step, rollouts in ((-0.01, 500), (0.009, 300)):
        for _ in range(rollouts):
            schedule.follow_pace(256, reward_per_step, 2000)
    assert schedule.score_at_pace(2000) == pytest.approx(18, abs=1)


@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([(2, 300, 9), (10, 250, 60)], 250),
        ([(2, 300, 9), (10, 100, 60)], 300),
        ([(10, 250, 60), (2, 300, 9)], 250),
        ([(10, 250, 60), (2, 400, 9)], 400),
        ([(10, 250, 60), (10, 249, 60)], 250),
        ([(10, 300, 40), (2, 400, 9), (10, 150, 150)], 400),
        ([(5, 500, 0), (10, 390, 150)], 500),
    ],
)
def test_a_lucky_pair_of_games_does_not_hold_the_best_model(scores, kept):
    plan = plan_for("CartPole-v1", run_name="run", routine_episodes=2)
    saver = Saver(plan, *build_model(plan), pytest.fail)
    for games, mean, std in scores:
        score = {"test_episodes": games, "reward_mean": mean, "reward_std": std}
        saver.offer(Progress(), score, False)
    assert torch.load(saver.best_path)["score"]["reward_mean"] == kept


@pytest.mark.parametrize(
    ("schedule", "silence", "resting"), [({}, 0, 2), ({}, 5, 0), ({"eval_interval": 1}, 0, 0)]
)
def test_workers_rest_only_for_live_testers_on_the_budget(monkeypatch, schedule, silence, resting):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monitor = SimpleNamespace(counters=Counters(5), near_target=True)
    supervisor = Supervisor(plan_for("Pong-v4", workers=2, **schedule), None, 0, monitor, None)
    for post in supervisor._testers:
        post.games_owed, post.silence = 8, silence
    supervisor._make_room()
    assert monitor.counters.resting == resting


@pytest.mark.parametrize(
    ("env", "workers", "games", "testers"),
    [("Pong-v4", 8, 16, 4), ("Pong-v4", 2, 16, 2), ("Pong-v4", 8, 7, 1), ("Pong-v4", 0, 16, 1),
     ("CartPole-v1", 8, 16, 1)],
)  # fmt: skip
def test_how_many_testers_there_are(monkeypatch, env, workers, games, testers):
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    assert plan_for(env, workers=workers, eval_episodes=games).testers == testers


@pytest.mark.parametrize("fault", [None, "die", "hang"])
def test_testers_share_an_evaluation_and_one_may_fail(train, monkeypatch, tmp_path, fault):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    keywords = {"fault": fault, "where": "tester 1", "marker": str(tmp_path / "once")}
    settings = {"workers": 2, "eval_episodes": 9, "target_reward": 60, "max_time": 60, "timeout": 3}
    result = train("toy_envs:FaultyPictures-v0", env_kwargs=keywords, **settings)
    assert result.stop_reason == "target_reward"
    assert {row["test_episodes"] for row in rows(result.log_dir, "test")} == {9}
    assert ("tester 1" in (result.log_dir / "events.log").read_text()) == bool(fault)
