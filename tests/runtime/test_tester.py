"""What the tester scores, when, and with how many processes."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from a3c import system
from a3c.config import settings as groups
from a3c.config.settings import Settings
from a3c.envs.batch import Episode
from a3c.experience.episodes import Scores
from a3c.models.checkpoint import Progress
from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.processes.rounds import Rounds
from a3c.shared.counters import Stage
from a3c.tester import best as ranks
from a3c.tester.average import WeightAverage
from a3c.tester.evaluations import Evaluations
from a3c.tester.schedule import Schedule
from a3c.tester.target import Target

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


class Imagined:
    """A run of 1,000 steps a second, whose policy is worth `worth(seconds)`. Its weight says so."""

    def __init__(self, worth, spread=0.0, cores=2, game_cost=lambda second: 1.0, **chosen):
        self.model = SimpleNamespace(weights=torch.zeros(1), snapshot=torch.zeros(1), version=0)
        self.model.groups = {"all": SimpleNamespace(span=slice(0, 1))}
        settings = Settings(**{"routine_episodes": 2, "eval_average": 0} | chosen)
        self.evaluations = Evaluations(settings, False, self.model, Progress(), cores, cores)
        self.worth, self.spread, self.game_cost = worth, spread, game_cost
        self.random, self.spent, self.verdicts = np.random.default_rng(settings.flat["seed"]), 0, []

    def train(self, seconds):
        for second in np.arange(0.5, seconds, 0.5):
            self.now = Progress(int(1000 * second), 0, second)
            self.model.weights[:] = worth = self.worth(second)
            self.evaluations.follow_training(500, worth / 100, {"train_length": 100})
            if self.play(self.evaluations.begin_if_due(self.now)) and self.verdicts[-1][2]:
                return self
        while self.play(self.evaluations.begin_closing_test(self.now)):
            pass
        return self

    def play(self, games):
        if not games:
            return False
        while games:
            scores = self.random.normal(float(self.model.snapshot), self.spread, games)
            cost = games * self.game_cost(self.now.seconds)
            self.spent += cost
            played = [Episode(score, 100, None, False) for score in scores]
            games = self.evaluations.add_round(played, cost, self.now)
        self.verdicts.append(self.evaluations.end())
        return True

    @property
    def best_worth(self):
        return float(self.evaluations.ranking.best.weights)


def pong(second):
    return 20 - 41 * math.exp(-second / 45)


def test_tests_follow_progress_within_the_budget():
    run = Imagined(lambda second: second).train(400)
    seconds = [verdict.progress.seconds for verdict in run.verdicts]
    assert max(np.diff(seconds)) < 20 and run.spent <= 0.1 * 800 + 20  # and the closing ones


def test_the_budget_is_a_share_of_the_runs_cores_and_not_the_machines(monkeypatch):
    monkeypatch.setattr(system, "usable_cores", lambda: 64)
    plan = plan_for("CartPole-v1", workers=2)
    monitor = Monitor(plan, *plan.share(), SimpleNamespace(warn=print), None)
    monitor.clock.end()
    assert monitor.evaluations._work(Progress(seconds=10)) == 20


def test_one_long_test_cannot_silence_the_tester():
    run = Imagined(lambda second: 0, game_cost=lambda second: 500 if second < 20 else 0.1)
    assert sum(x.progress.seconds > 40 for x in run.train(200).verdicts) > 20


@pytest.mark.parametrize(
    ("closeness", "cost", "due_at"), [(None, 9, 200), (0.0, 1, 200), (1.0, 9, 150), (1.0, 2.5, 138)]
)
def test_a_near_miss_is_followed_up_sooner(closeness, cost, due_at):
    schedule = Schedule(Settings().tester, Progress(), 0.1)
    schedule.charge(cost=90, games=15, work=80)
    schedule.begin(Progress(90, 0, 90))
    schedule.charge(cost=cost, games=2, work=100)
    due = (x for x in range(100, 999) if schedule.episodes_due(Progress(x, 0, x), x, closeness))
    assert next(due) == due_at


@pytest.mark.parametrize("seed", range(5))
def test_the_best_model_comes_from_before_a_collapse(seed):
    run = Imagined(lambda second: min(3 * second, 300) * (second < 160), 40, seed=seed).train(200)
    assert run.best_worth >= 270 and run.evaluations.ranking.best.score["test_episodes"] == 10


@pytest.mark.parametrize("cores", [2, 16])
def test_a_reported_target_holds_and_costs_little(cores):
    def worth(second):
        return pong(second * cores / (2 if cores == 2 else 4))

    runs = [Imagined(worth, 2.5, cores, target_reward=18, seed=i).train(999) for i in range(20)]
    assert all(run.verdicts[-1].target_reached for run in runs)
    assert sorted(run.best_worth for run in runs)[1] > 17
    assert np.median([run.spent / (run.spent + cores * run.now.seconds) for run in runs]) < 0.13
    assert np.median([worth(run.now.seconds) for run in runs]) < 19


def test_long_games_on_a_plateau_do_not_hide_the_target_that_follows():
    def worth(second):
        return min(second / 3 - 21, 0) if second < 200 else 19

    run = Imagined(worth, game_cost=lambda second: 4 if 60 < second < 200 else 1, target_reward=18)
    assert run.train(999).verdicts[-1].target_reached and run.now.seconds < 210


def test_one_unlucky_test_does_not_put_off_the_next():
    target = Target("target_reward", 18, "reward_mean", worst=-21)
    target.follow(18)
    target.begin_test()
    target.end_test({"reward_mean": 1.5})
    assert target.closeness == pytest.approx(0.9)


@pytest.mark.parametrize(("games", "holds"), [(10, False), (20, True)])
def test_a_short_run_of_successes_is_doubted(games, holds):
    target = Target("target_success", 0.9, "success_rate", worst=0)
    assert target.will_hold(Scores([0.0] * games, [50] * games, success_rate=1.0)) == holds


def test_a_test_stops_once_it_is_below_the_target_and_only_a_full_one_meets_it():
    run = Imagined(lambda second: 17.0 + 2 * (second > 50), target_reward=18).train(999)
    *missed, met = (verdict.score["test_episodes"] for verdict in run.verdicts)
    assert set(missed) == {2} and met == 10


@pytest.mark.parametrize(("scores", "mean"), [([1e38, 5, 7], 6), ([5, 2e9, 4e9], 2e9 + 2.5)])
def test_an_absurd_game_is_played_again(scores, mean):
    evaluations, now = Imagined(pong).evaluations, Progress(1000, 0, 10)
    evaluations.begin_if_due(now)
    games = [Episode(score, 1, None, False) for score in scores]
    assert [evaluations.add_round(x, 1, now) for x in (games[:2], games[2:])] == [1, 0]
    assert evaluations.end().score["reward_mean"] == mean


def test_a_doubtful_test_plays_on():
    run = Imagined(lambda second: 100, 50, target_reward=100).train(9999)
    assert 10 < run.verdicts[-1].score["test_episodes"] <= 30


def test_a_boost_tests_more_often_near_the_target():
    runs = [Imagined(pong, target_reward=21, eval_boost=x).train(300) for x in (1, 3)]
    assert len(runs[1].verdicts) > 1.25 * len(runs[0].verdicts)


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
    ranking = ranks.Ranking(Settings().tester, True)
    for games, mean, std in scores:
        score = {"test_episodes": games, "reward_mean": mean, "reward_std": std}
        ranking.add(ranks.Tested(Progress(), score, None))
    assert ranking.best.score["reward_mean"] == kept


@pytest.mark.parametrize(
    ("schedule", "silence", "resting"), [({}, 0, 2), ({}, 5, 0), ({"eval_interval": 1}, 0, 0)]
)
def test_workers_rest_only_for_live_testers_that_confirm_a_target(schedule, silence, resting):
    evaluations = Imagined(pong, target_reward=18, **schedule).evaluations
    tester = SimpleNamespace(
        episodes_owed=4, stage=Stage.READY, watchdog=SimpleNamespace(silence=silence)
    )
    rounds = Rounds(SimpleNamespace(counters=None, evaluations=evaluations), [tester, tester])
    now = Progress(1000, 0, 10)
    evaluations.begin_if_due(now)
    assert rounds.workers_to_rest(2, 0) == 0
    evaluations.add_round([Episode(19, 1, None, False)] * 2, 1, now)
    assert rounds.workers_to_rest(2, 0) == resting


@pytest.mark.parametrize(
    ("env", "workers", "games", "testers"),
    [("Pong-v4", 8, 10, 8), ("Pong-v4", 2, 10, 2), ("Pong-v4", 8, 7, 7), ("Pong-v4", 0, 10, 0),
     ("CartPole-v1", 8, 10, 2), ("CartPole-v1", 2, 10, 1)],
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


@pytest.mark.parametrize(("spent", "games"), [(0.1, 10), (0.7, 2), (1.2, 0)])
def test_an_easy_target_is_tested_before_any_budget_is_earned(spent, games):
    schedule = Schedule(groups.TesterSettings(), Progress(), pause=0.1)
    schedule.charge(spent, 2, work=1.0)
    assert schedule.episodes_due(Progress(steps=5000, seconds=0.7), 1.4, closeness=0.0) == games
