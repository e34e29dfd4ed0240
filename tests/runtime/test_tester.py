"""The tester's rules, mostly on simulated runs whose policies have a known worth."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from a3c import system
from a3c.config.settings import Settings
from a3c.envs.batch import Episode
from a3c.experience.episodes import Played, Scores
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.runtime.monitoring import testing
from a3c.runtime.monitoring.training_score import TrainingScore
from a3c.runtime.processes.rounds import Rounds
from a3c.shared.counters import Stage
from a3c.tester.average import WeightAverage
from a3c.tester.ranking import Candidate, Ranking
from a3c.tester.target import Target

from support import plan_for, rows


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr(system, "usable_cores", lambda: 64)


class Simulated:
    """A run of 1,000 steps a second on two cores. Its one weight is `worth(seconds)`.

    An episode takes `cost(seconds)` of a core, and returns `outcome(worth, generator)`.
    """

    atari = None

    def __init__(
        self, worth, outcome=lambda worth, _: worth, cost=lambda _: 1.0, testers=2, **chosen
    ):
        model = SimpleNamespace(
            pool=None, weights=torch.zeros(1), snapshot=torch.zeros(1), version=0
        )
        model.groups = {"all": SimpleNamespace(span=slice(0, 1))}
        settings = Settings(**{"workers": 2, "eval_average": 0} | chosen)
        plan = SimpleNamespace(settings=settings, first_progress=Progress(), workers=2)
        plan.topology = SimpleNamespace(has_queue=False)
        plan.task = SimpleNamespace(atari=self.atari)
        plan.testers, plan.envs_per_tester = testers, 5
        self.testing, self.model = testing.Testing(plan, model, self.take), model
        self.worth, self.outcome, self.cost = worth, outcome, cost
        self.spent, self.reached, self.tests, self.replays, self.final = 0, False, [], [], {}

    def chance(self, seed):
        return np.random.default_rng(seed)

    def take(self, tested, kind):
        if kind == "final":
            self.final = tested.score
        (self.tests if kind == "test" else self.replays).append(tested)
        self.reached |= any(x.is_met(tested.score) for x in self.testing.evaluations.targets)

    def train(self, seconds, closes=True):
        for second in np.arange(0.5, seconds, 0.5):
            self.now = Progress(int(1000 * second), 0, second)
            self.model.weights[:] = worth = self.worth(second)
            self.play(self.testing.begin_if_due(self.now, {"reward_mean": worth, "length_mean": 9}))
            if self.reached:
                break
        self.play(closes and self.testing.begin_closing(self.now, self.reached))
        return self

    def play(self, round):
        while round:
            worth = float(self.model.snapshot)
            returns = [self.outcome(worth, self.chance(seed)) for seed in round.seeds]
            episodes = [Episode(x, 100, None, False) for x in returns]
            self.spent += (seconds := len(episodes) * self.cost(self.now.seconds))
            round = self.testing.end_round(Played(episodes, 100 * len(episodes), seconds))

    @property
    def best_worth(self):
        return float(self.testing.evaluations.ranking.best.weights)

    @property
    def share(self):
        return self.spent / (self.spent + 2 * self.now.seconds)


class SimulatedAtari(Simulated):
    """An episode returns `outcome(worth, its number of no-op frames)`."""

    atari = True

    def chance(self, seed):
        return 7 * seed % 30 + 1


def noisy(std):
    return lambda worth, random: random.normal(worth, std)


def win_or_lose(worth, random):
    return float(random.random() < worth)


def pong(second):
    return 20 - 41 * math.exp(-second / 70)


def test_the_average_cancels_noise_and_lags_by_its_span():
    random, average = np.random.default_rng(0), WeightAverage(torch.zeros(3), 0.05, 0, learned=2)
    for steps in range(100, 100_001, 100):
        weights = torch.tensor([steps / 100_000, random.normal(), steps], dtype=torch.float32)
        average.update(weights, steps)
    trend, noise, statistic = average.including(weights, 100_000).tolist()
    assert trend == pytest.approx(0.955, abs=0.01) and abs(noise) < 0.5 and statistic == 100_000


def test_tests_follow_progress_within_the_budget_of_the_runs_own_cores():
    run = Simulated(lambda second: second, noisy(100)).train(400)
    assert max(np.diff([x.progress.seconds for x in run.tests])) < 30
    assert 0.06 < run.share < 0.1 and run.final["final_episodes"] == 19


def test_one_long_test_does_not_stop_all_later_ones():
    run = Simulated(lambda _: 0, cost=lambda second: 500 if second < 20 else 0.1).train(200)
    assert sum(x.progress.seconds > 60 for x in run.tests) > 15


@pytest.mark.parametrize(
    ("std", "cost", "fewest", "most"),
    [(0, 1e-5, 30, 30), (10, 1e-5, 60, 160), (100, 1e-5, 1000, 1000), (100, 1, 2, 2)],
)
def test_a_test_plays_what_its_variance_needs_and_its_budget_pays_for(std, cost, fewest, most):
    run = Simulated(lambda _: 100, noisy(std), lambda _: cost).train(2, closes=False)
    assert fewest <= run.tests[-1].score["test_episodes"] <= most


@pytest.mark.parametrize("seed", range(5))
def test_an_early_run_of_wins_does_not_keep_the_best_model(seed):
    run = Simulated(lambda x: 0.7 + x / 50, win_or_lose, lambda _: 0.005, seed=seed).train(10)
    assert run.best_worth >= 0.85 and run.final["final_episodes"] >= 30


def test_candidates_play_the_same_seeds_and_so_a_small_lead_shows():
    def worth(second):
        return 1000.0 if second < 99 else 999.0

    run = Simulated(worth, noisy(300), lambda _: 0.1).train(100)
    final, rival = run.tests[-1], run.replays[0]
    assert np.subtract(rival.returns, final.returns) == pytest.approx(1) and run.best_worth == 1000
    assert run.final["final_reward"] != pytest.approx(run.final["reward_mean"])


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_model_comes_from_before_a_collapse_even_if_the_run_is_killed(seed, closes):
    run = Simulated(lambda x: min(3 * x, 300) * (x < 160), noisy(40), seed=seed).train(200, closes)
    assert run.best_worth >= 250


def test_a_slow_decline_does_not_pass_as_a_chain_of_ties():
    run = Simulated(lambda x: 300 - x, noisy(20), lambda _: 0.1).train(200, closes=False)
    assert run.best_worth > 270


@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([(10, 250, 60), (10, 249, 60)], 1),
        ([(10, 250, 0), (10, 250, 0)], 1),
        ([(10, 250, 60), (10, 200, 60)], 0),
        ([(2, 300, 0), (10, 270, 60)], 1),
        ([(10, 500, 0), (2, 300, 200)], 0),
    ],
)
def test_the_newer_model_wins_a_tie(scores, kept):
    ranking = Ranking(by_success=False)
    for steps, (count, mean, std) in enumerate(scores):
        score = {"test_episodes": count, "reward_mean": mean, "reward_std": std}
        ranking.add(Candidate(Progress(steps), torch.zeros(1), score))
    assert ranking.best.progress.steps == kept


@pytest.mark.parametrize(("by_success", "kept"), [(True, 0), (False, 1)])
def test_the_success_rate_ranks_first(by_success, kept):
    ranking = Ranking(by_success)
    for steps, (rate, mean) in enumerate([(0.9, 1), (0.3, 5)]):
        score = {"test_episodes": 20, "reward_mean": mean, "reward_std": 1, "success_rate": rate}
        ranking.add(Candidate(Progress(steps), torch.zeros(1), score))
    assert ranking.best.progress.steps == kept


@pytest.mark.parametrize("outlier", [50_000, 1e30, -50_000])
@pytest.mark.parametrize("place", [0, 25])
def test_an_outlying_test_is_played_again(outlier, place):
    count = iter(range(10**6))
    run = Simulated(
        lambda second: 10 if second < 30 else 500,
        lambda worth, _: outlier if next(count) == place else worth,
        lambda _: 0.01,
        routine_episodes=None,
    ).train(40, closes=False)
    assert {x.score["reward_mean"] for x in run.tests} == {10, 500} and run.best_worth == 500


def test_a_reported_target_holds_and_is_noticed_soon_and_cheaply():
    runs = [Simulated(pong, noisy(2.5), target_reward=18, seed=i).train(999) for i in range(15)]
    assert all(run.reached for run in runs)
    assert sorted(run.best_worth for run in runs)[1] > 17
    assert np.median([run.share for run in runs]) < 0.12
    assert np.median([pong(run.now.seconds) for run in runs]) < 18.6


def test_a_lucky_run_of_cheap_wins_does_not_meet_a_target():
    run = Simulated(lambda _: 0.7, win_or_lose, lambda _: 1e-4, target_reward=0.9).train(30, False)
    assert len(run.tests) > 30 and not run.reached


def land_or_crash(worth, random):
    landed = random.random() < (worth - 20) / 245
    return random.normal(265, 25) if landed else random.normal(20, 60)


@pytest.mark.parametrize(
    ("worth", "outcome", "cost", "target", "least"),
    [(lambda x: min(x / 130, 0.98), win_or_lose, 0.035, 0.9, 0.8),
     (lambda x: 0.97 * (1 - math.exp(-x / 150)), win_or_lose, 0.035, 0.9, 0.8),
     (lambda x: 270 - 400 * math.exp(-x / 6), land_or_crash, 0.012, 200, 185)],
    ids=["steady", "slowing", "short"],
)  # fmt: skip
def test_a_target_holds_where_episodes_succeed_or_fail(worth, outcome, cost, target, least):
    runs = [
        Simulated(worth, outcome, lambda _: cost, target_reward=target, seed=i) for i in range(20)
    ]
    assert all(run.train(999, closes=False).reached for run in runs)
    assert sorted(run.best_worth for run in runs)[2] > least


@pytest.mark.parametrize("losing", [*(range(x, 31, 4) for x in (1, 2, 3, 4)), (4, 8, 16)])
def test_a_policy_that_loses_from_some_atari_starts_never_meets_a_target(losing):
    def outcome(worth, noops):
        return worth if noops in losing else 20

    for seed in range(5):
        run = SimulatedAtari(lambda t: -21 if t < 300 else 20, outcome, target_reward=18, seed=seed)
        assert run.train(400).reached
        assert (run.best_worth, run.tests[-1].score["test_episodes"]) == (20, 20)


def test_long_episodes_on_a_plateau_do_not_hide_the_target_that_follows():
    def worth(second):
        return min(second / 3 - 21, 0) if second < 200 else 19

    run = Simulated(worth, cost=lambda x: 4 if 60 < x < 200 else 1, target_reward=18).train(999)
    assert run.reached and run.now.seconds < 210


def test_a_setback_near_the_target_does_not_stop_the_tests():
    def worth(second):
        return -21 if second < 20 else 17 if second < 500 else 0

    run = Simulated(worth, target_reward=18).train(900, closes=False)
    assert np.diff([x.progress.seconds for x in run.tests] + [900]).max() <= 60


def test_a_test_stops_below_the_target_and_only_a_full_one_meets_it():
    run = Simulated(lambda second: 17.0 + 2 * (second > 50), target_reward=18).train(999)
    *missed, met = (x.score["test_episodes"] for x in run.tests)
    assert set(missed) == {2} and met == 10


@pytest.mark.parametrize(
    ("kind", "testers", "expected"),
    [(Simulated, 2, [2, 5, 3]), (Simulated, 8, [2, 8]), (SimulatedAtari, 2, [2, 8, 10])],
)
def test_a_test_that_meets_a_target_keeps_every_tester_busy(kind, testers, expected):
    tests, sizes = kind(pong, testers=testers, target_reward=18).testing, []
    round = tests.begin_if_due(Progress(100_000, 0, 10), {})
    while round:
        sizes.append(count := len(round.seeds))
        round = tests.end_round(Played([Episode(19, 1, None, False)] * count, count, count))
    assert sizes == expected


def test_one_slow_round_does_not_cost_a_cheap_run_its_final_score():
    run = Simulated(lambda x: 9.0 * (x > 2), cost=lambda x: 0.5 if x > 2 else 0.01, target_reward=9)
    assert run.train(9).final["final_episodes"] == 30


def test_a_doubtful_test_plays_on():
    run = Simulated(lambda _: 100, noisy(50), target_reward=100).train(9999)
    assert run.tests[-1].score["test_episodes"] == 30


@pytest.mark.parametrize(("count", "holds"), [(10, False), (20, True)])
def test_a_short_run_of_successes_is_doubted(count, holds):
    score = Scores([0.0] * count, [50] * count, success_rate=1.0).log_fields()
    assert Target("target_success", 0.9).will_hold(score) == holds


@pytest.mark.parametrize("count", [10, 30, 100])
@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda random, size: 1.0 * (random.random(size) < 0.97), 0.97),
        (lambda random, size: 1.0 * (random.random(size) < 0.5), 0.5),
        (lambda random, size: random.lognormal(size=size), math.exp(0.5)),
        (lambda random, size: random.normal(size=size), 0),
    ],
)
def test_the_final_interval_covers_the_true_mean(draw, mean, count):
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        scores = Scores(draw(random, count).tolist(), [1] * count)
        earlier = draw(random, 10).tolist() if scores.std else [0.0, 1.0]
        low, high = scores.final_fields(earlier)["final_reward_interval"]
        covered.append(low <= mean <= high)
    assert np.mean(covered) > 0.92


def test_the_final_interval_for_wins_and_losses_is_agresti_and_coulls():
    fields = Scores([1.0] * 900 + [0.0] * 100, [1] * 1000).final_fields([])
    assert fields["final_reward_interval"][0] == pytest.approx(0.8797, abs=1e-4)


@pytest.mark.parametrize("in_step", [False, True])
def test_the_training_score_follows_the_policy_and_not_old_episodes(in_step):
    """64 envs play episodes of about 3,000 steps, and the policy suddenly improves."""
    random, rollouts = np.random.default_rng(0), Settings(envs_per_worker=64, num_steps=16).rollouts
    training, returns = TrainingScore(rollouts, 1), np.zeros(64)
    lengths = np.full(64, 2992) if in_step else 16 * random.integers(160, 215, 64)
    left = lengths.copy() if in_step else 16 * random.integers(1, 160, 64)
    for rollout in range(500):
        reward, report = 19 / 3000 if rollout >= 410 else -10 / 3000, Report()
        returns, left = returns + 16 * reward, left - 16
        report.add_metrics({"reward_per_step": reward})
        ended = np.flatnonzero(left == 0)
        report.add_episodes([Episode(returns[i], lengths[i], None, False) for i in ended])
        returns[ended], left[ended] = 0, lengths[ended]
        training.add(report)
    training.tested = [19, 20]
    finished = np.mean([x.score for x in training.recent])
    # Envs that are all at one stage of an episode say nothing about its other stages.
    expected = pytest.approx(finished) if in_step else pytest.approx(19, abs=2.5)
    assert finished < 3 and training.score(500 * 1024)["reward_mean"] == expected


@pytest.mark.parametrize(
    ("schedule", "silence", "resting"), [({}, 0, 2), ({}, 5, 0), ({"eval_interval": 1}, 0, 0)]
)
def test_workers_rest_only_for_live_testers_that_confirm_a_target(schedule, silence, resting):
    tests = Simulated(pong, target_reward=18, **schedule).testing
    watchdog = SimpleNamespace(silence=silence)
    tester = SimpleNamespace(episodes_owed=4, stage=Stage.READY, watchdog=watchdog)
    rounds = Rounds(SimpleNamespace(counters=None, testing=tests), [tester, tester])
    tests.begin_if_due(Progress(100_000, 0, 10), {})
    assert rounds.workers_to_rest(2, 0) == 0
    assert tests.end_round(Played([Episode(19, 1, None, False)] * 2, 2, 1))
    assert rounds.workers_to_rest(2, 0) == resting


@pytest.mark.parametrize(
    ("env", "workers", "episodes", "testers"),
    [("Pong-v4", 8, 10, 8), ("Pong-v4", 2, 10, 2), ("Pong-v4", 8, 7, 7), ("Pong-v4", 0, 10, 0),
     ("CartPole-v1", 8, 10, 2), ("CartPole-v1", 2, 10, 1)],
)  # fmt: skip
def test_how_many_testers_there_are(monkeypatch, env, workers, episodes, testers):
    monkeypatch.setattr(system, "usable_cores", lambda: 8)
    assert plan_for(env, workers=workers, eval_episodes=episodes).testers == testers


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "die", "hang"])
def test_testers_share_a_test_and_one_may_fail(train, monkeypatch, tmp_path, fault):
    monkeypatch.setattr(system, "usable_cores", lambda: 2)
    keywords = {"fault": fault, "where": "tester 1", "marker": str(tmp_path / "once")}
    settings = {"workers": 2, "eval_episodes": 9, "target_reward": 60, "max_time": 60, "timeout": 3}
    result = train("toy_envs:FaultyPictures-v0", env_kwargs=keywords, **settings)
    assert result.stop_reason == "target_reward"
    assert {row["test_episodes"] for row in rows(result.log_dir, "test")} == {9}
    assert ("tester 1" in (result.log_dir / "events.log").read_text()) == bool(fault)
