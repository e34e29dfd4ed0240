"""What the tester scores, when, and with how many processes."""

from types import SimpleNamespace

import pytest
import torch

from a3c import system
from a3c.config.settings import Settings
from a3c.models.checkpoint import Progress
from a3c.runtime.processes.jobs import Job
from a3c.runtime.processes.supervisor import Supervisor
from a3c.shared.counters import Counters
from a3c.tester.average import WeightAverage
from a3c.tester.best import BestScore
from a3c.tester.evaluations import Evaluations
from a3c.tester.schedule import Schedule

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


def schedule_for(**chosen):
    settings = Settings(**chosen)
    return Schedule(settings.tester, settings.limits, Progress(), 1.0)


def test_the_tester_keeps_to_its_budget_and_saves_some_for_the_target():
    schedule, played = schedule_for(workers=2, target_reward=18, routine_episodes=2), {}
    for second in range(1, 300):
        now = Progress(1000 * second, second, second)
        near = schedule.is_near([-21 if second < 250 else 17], [])
        if games := schedule.games_due(now, 2 * second, near, 800):
            schedule.begin(now)
            schedule.charge(games**0.75, 2 * second, [800] * games)
            played[second] = games
        assert sum(n**0.75 for n in played.values()) <= 0.2 * second + near * 10**0.75
    assert {games for second, games in played.items() if second < 250} == {2}
    assert played[250] == 10


@pytest.mark.parametrize(
    ("boost", "seconds"), [(1, [50, 100, 200]), (2.5, [50, 65, 80, 120, 160, 200])]
)
def test_a_boost_retries_a_near_miss_sooner_and_leaves_routine_tests_alone(boost, seconds):
    schedule, played = schedule_for(workers=2, target_reward=18, eval_boost=boost), []
    for second in range(1, 201):
        now = Progress(1000 * second, second, second)
        if schedule.games_due(now, 2 * second, second >= 50, 800):
            schedule.begin(now)
            schedule.charge(20, 2 * second, [800] * 10)
            played.append(second)
    assert played == seconds


def test_near_the_target_it_borrows_one_evaluation_and_trains_in_between():
    schedule, started = schedule_for(workers=2, target_reward=18), []
    for second in range(200, 800):
        now, work = Progress(1000 * second, second, second), 2 * second
        if games := schedule.games_due(now, work, True, 800):
            assert 30 * len(started) <= 0.1 * work
            schedule.begin(now)
            schedule.charge(30, work, [800] * games)
            started.append(second)
    assert started == [200, 223, 300, 450, 600, 750]


def test_the_pace_shows_a_rise_before_the_games_end():
    schedule = schedule_for()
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
    best = BestScore(Settings(routine_episodes=2).tester, True, None)
    for games, mean, std in scores:
        score = {"test_episodes": games, "reward_mean": mean, "reward_std": std}
        best.offer(score, False)
    assert best.score["reward_mean"] == kept


@pytest.mark.parametrize(
    ("schedule", "silence", "resting"), [({}, 0, 2), ({}, 5, 0), ({"eval_interval": 1}, 0, 0)]
)
def test_workers_rest_only_for_live_testers_on_the_budget(monkeypatch, schedule, silence, resting):
    monkeypatch.setattr(system, "usable_cores", lambda: 2)
    plan = plan_for("Pong-v4", workers=2, target_reward=18, **schedule)
    settings, model = plan.settings, plan.share()[1].model
    start = Progress()
    evaluations = Evaluations(settings.tester, settings.limits, plan.task, model, start, None, 2)
    evaluations.games_due(start, {"train_reward": 18})
    monitor = SimpleNamespace(counters=Counters(5), evaluations=evaluations)
    run = SimpleNamespace(plan=plan, monitor=monitor, shared=None, signals=None)
    supervisor = Supervisor(run, [Job("worker", print, i) for i in range(2)])
    for process in supervisor._testers:
        process.games_owed, process.watchdog.silence = 8, silence
    supervisor._make_room()
    assert monitor.counters.resting == resting


@pytest.mark.parametrize(
    ("env", "workers", "games", "testers"),
    [("Pong-v4", 8, 16, 4), ("Pong-v4", 2, 16, 2), ("Pong-v4", 8, 7, 1), ("Pong-v4", 0, 16, 0),
     ("CartPole-v1", 8, 16, 1)],
)  # fmt: skip
def test_how_many_testers_there_are(monkeypatch, env, workers, games, testers):
    monkeypatch.setattr(system, "usable_cores", lambda: 8)
    assert plan_for(env, workers=workers, eval_episodes=games).testers == testers


@pytest.mark.parametrize("fault", [None, "die", "hang"])
def test_testers_share_an_evaluation_and_one_may_fail(train, monkeypatch, tmp_path, fault):
    monkeypatch.setattr(system, "usable_cores", lambda: 2)
    keywords = {"fault": fault, "where": "tester 1", "marker": str(tmp_path / "once")}
    settings = {"workers": 2, "eval_episodes": 9, "target_reward": 60, "max_time": 60, "timeout": 3}
    result = train("toy_envs:FaultyPictures-v0", env_kwargs=keywords, **settings)
    assert result.stop_reason == "target_reward"
    assert {row["test_episodes"] for row in rows(result.log_dir, "test")} == {9}
    assert ("tester 1" in (result.log_dir / "events.log").read_text()) == bool(fault)
