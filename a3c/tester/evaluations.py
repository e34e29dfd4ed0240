"""A run's tests, as generators that yield each `Round` to be played. See docs/testing.md."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from statistics import median_low

from torch import Tensor

from a3c.config.opponents import PAST, SELF
from a3c.config.settings import Settings
from a3c.envs.batch import Duel, Episode
from a3c.envs.factory import draw_seeds
from a3c.experience.episodes import Played, Round, Score, Scores
from a3c.models.checkpoint import Progress
from a3c.shared.model import SharedModel
from a3c.tester.budget import Budget
from a3c.tester.ladder import Ladder, duel_fields
from a3c.tester.ranking import Candidate, Ranking
from a3c.tester.target import Target

Test = Generator[Round, Played, None]
OnResult = Callable[[Candidate, str], None]  # with its kind: "test", "rival" or "final"

_ENOUGH, _MOST = 30, 1000  # episodes in a test, if the budget allows
_FINAL_SECONDS = 3.0  # the final score may take this long, whatever the budget
_ROUTINE, _COMPARISON, _FINAL = 0.5, 0.25, 0.25  # parts of the budget
_MIN_LENGTH_LIMIT = 5000  # steps; an episode no longer than this never gets a test abandoned
_SEED_KEY = 4  # keeps these seeds apart from those of workers, testers' envs and `a3c eval`


class OutlierCheck:
    """Notices a return so large that it would hold best.pt for good, or meet any target."""

    largest_return = 0.0  # in absolute value, of the tests that passed
    largest_reward = 0.0  # in training, without spikes; 0 if it is not known

    def passes(self, episodes: Sequence[Episode], anyway: bool = False) -> bool:
        """Whether no return is 30 times the size of both the median and all that passed."""
        sizes = [abs(x.score) for x in episodes if x.score] or [0.0]
        median = median_low(sizes)  # an outlier too, if most episodes have one
        possible = self.largest_reward * max(x.length for x in episodes) or median
        if passes := anyway or max(sizes) <= 30 * max(self.largest_return, min(median, possible)):
            self.largest_return = max(self.largest_return, *sizes)
        return passes


class Evaluations:
    def __init__(
        self,
        settings: Settings,
        atari: bool,
        model: SharedModel,
        budget: Budget,
        report: OnResult,
        testers: int,
    ) -> None:
        self._settings, self._full = settings.tester, settings.tester.eval_episodes
        # In an Atari game, a policy can lose from a few starts and win easily from all the rest.
        self._clear_size = self._full * (2 if atari and settings.tester.routine_episodes else 1)
        # A test that meets a target grows in rounds, so that it ends soon if its mean falls.
        # A round takes as long as one episode until every tester has one, so it is no smaller.
        self._round_size = max((self._clear_size + 1) // 2, testers)
        self._model, self._budget, self._report = model, budget, report
        self._is_atari, self._seed = atari, settings.processes.seed
        values = {name: settings.flat[name] for name in ("target_success", "target_reward")}
        self.targets = [Target(name, x) for name, x in values.items() if x is not None]
        self.ranking, self.outliers = Ranking(values["target_reward"] is None), OutlierCheck()
        if model.pool and settings.agents.eval_opponent in (None, SELF, PAST):
            self.ranking = Ladder(by_success=False)
        self._duels: list[Duel] = []  # of the latest test
        self.is_confirming = False  # the running test meets a target, and plays on for free
        self._played = 0  # episodes, in all tests
        self._latest: Score = {}
        self._nearest = 0.0  # how close any score has come to a target, from 0 to 1
        self._varied: list[float] = []  # the latest returns that were not all equal

    def spare_if_due(self, now: Progress, training: Score) -> float | None:
        """Return what the budget has left for a test, or None if no test is due."""
        allowance, pause = self._budget.allowance(now, _ROUTINE), 0.5
        if self.targets:  # save the budget until one is near, but notice an easy one soon
            near = max(x.closeness(y) for x in self.targets for y in (training, self._latest))
            # It never falls, or a poor score would put the tests in debt and stop them for long.
            self._nearest = max(self._nearest, near)
            allowance, pause = self._budget.allowance(now, max(0.15, 0.6 * self._nearest**4)), 0.1
            allowance += self._budget.head_start(now)
        due = self._budget.begin_if_due(now, allowance, training.get("length_mean", 1000), pause)
        return allowance - self._budget.spent if due else None

    def test(self, progress: Progress, weights: Tensor, spare: float = 0) -> Test:
        """Test weights during training. It plays on while its mean meets a target."""
        spare = 0 if self._settings.has_schedule else spare

        def wanted(score: Score) -> int:  # the episodes to play in all, given the score so far
            played, met = score["test_episodes"], [x for x in self.targets if x.is_met(score)]
            if not met:
                return 0 if self.targets else self._size(spare, score, played)
            clear = not self._settings.routine_episodes or any(x.will_hold(score) for x in met)
            least = self._clear_size if clear else 3 * self._full
            least = self._full if played < self._full else least
            self.is_confirming = played < least and not self._settings.has_schedule
            is_settled = self._settings.has_schedule or (clear and played >= _ENOUGH)
            more = 0
            if played >= self._full and not is_settled:
                # Among many tests, one is soon lucky. So a test that would end the run has a
                # closing test's allowance, however much the tests before it have spent.
                more = self._size(self._budget.closing_allowance(progress, _FINAL), score, played)
            return int(max(min(least, played + self._round_size), min(more, 3 * played)))

        count, limit = self._first_round(spare), self._settings.eval_budget * progress.steps
        if scores := (yield from self._play(weights, count, wanted, limit, "test")):
            self._rank(progress, weights, scores, "test")

    def compare(self, now: Progress, last: Tensor, average: Tensor) -> Test:
        """Play the final weights, the candidates and the final average on the same new seeds."""
        spare, self._budget.spent = self._budget.closing_allowance(now, _COMPARISON), 0

        def wanted(score: Score) -> int:
            return self._size(spare / 3, score, score["test_episodes"])

        rivals, count = self.ranking.candidates, self._first_round(spare / 3)
        if not (scores := (yield from self._play(last, count, wanted, now.steps, "compare"))):
            return
        final = self._rank(now, last, scores, "test", paired=True)
        entrants = [(x.progress, x.weights) for x in rivals if self.ranking.is_ahead(x, final)]
        for progress, weights in entrants + [(now, average)] * (not average.equal(last)):
            count = len(final.returns) if self._budget.spent <= 1.5 * spare else 0
            if scores := (yield from self._play(weights, count, lambda _: 0, now.steps, "compare")):
                self._rank(progress, weights, scores, "rival", paired=True)

    def score(self, now: Progress, best: Candidate) -> Test:
        """Score the best model on episodes that had no part in choosing it."""
        spare, length = self._budget.allowance(now, _FINAL), best.score["length_mean"]

        def wanted(score: Score) -> int:
            quick = _FINAL_SECONDS / (length * min(self._budget.step_seconds[-10:]))  # episodes
            if not self._settings.routine_episodes:  # exactly --eval-episodes, or none
                fits = self._full <= max(quick, spare / self._budget.cost(length))
                return self._full if fits else 0
            paid = self._size(spare, best.score, score.get("test_episodes", 2))
            return max(paid, *(n for n in (0, self._full, _ENOUGH) if n <= quick))

        if scores := (yield from self._play(best.weights, wanted({}), wanted, now.steps, "final")):
            fields = scores.final_fields(best.returns if scores.std else self._varied)
            self._report(replace(best, score=best.score | fields), "final")

    def _first_round(self, spare: float) -> int:
        """Return the episodes that a test starts with: at most --eval-episodes."""
        fewest = not self._settings.has_schedule and self._settings.routine_episodes
        paid = self._size(spare, self._latest, 0) if self._latest else 0
        return min(max(paid, fewest or self._full), self._full)

    def _size(self, spare: float, score: Score, played: int) -> int:
        """The episodes for a 1% standard error, within `spare`; 0 if under twice `played`."""
        needed = (score["reward_std"] / (0.01 * abs(score["reward_mean"]) or 1e-9)) ** 2
        needed = max(needed, _ENOUGH, 3000 / score["length_mean"])  # few can agree by chance
        size = min(needed, _MOST, spare / self._budget.cost(score["length_mean"]))
        return int(size) if size >= 2 * played and self._settings.routine_episodes else 0

    def _play(
        self, weights: Tensor, count: int, wanted: Callable[[Score], int], limit: float, kind: str
    ) -> Generator[Round, Played, Scores | None]:
        """Play `count` episodes, then more as `wanted`. None if one lasts over `limit` steps."""
        self._model.snapshot.copy_(weights)
        if self._model.pool and (best := self.ranking.best):
            self._model.pool.set_best(
                best.weights, best.progress.steps, best.score.get("rating", 0)
            )
        episodes, scores, is_replay = list[Episode](), None, False
        limit = math.inf if self._settings.has_schedule else max(limit, _MIN_LENGTH_LIMIT)
        while count > len(episodes):
            seeds = self._seeds(len(episodes), count, kind)
            played = yield Round(self._played, seeds, self._is_atari or kind == "compare", limit)
            self._played += count - len(episodes)
            self._budget.step_seconds.append(played.seconds / played.steps)
            self._budget.spent += 0 if self.is_confirming else self._budget.cost(played.steps)
            self.is_confirming = False
            if played.episodes is None:
                return None
            episodes += played.episodes
            if not self.outliers.passes(episodes, anyway=is_replay or kind == "final"):
                episodes, is_replay = [], True
                continue
            scores, is_replay = Scores.of(episodes, self._is_atari), False
            self._duels = [x.duel for x in episodes if x.duel]
            count = wanted(scores.log_fields())
        return scores

    def _seeds(self, done: int, count: int, kind: str) -> list[int]:
        """Return the seeds of a test's episodes from number `done` up to `count`.

        On Atari they are consecutive, which spreads the starts evenly; see `AtariBatch.seed`.
        """
        earlier = self._played - done if self._is_atari else self._played
        stream = 0 if kind == "compare" else earlier + 1  # rivals share their seeds
        seeds = draw_seeds(count, self._seed, _SEED_KEY, self._budget.start.steps, stream)
        return [seeds[0] + i if self._is_atari else seeds[i] for i in range(done, count)]

    def _rank(
        self, progress: Progress, weights: Tensor, scores: Scores, kind: str, paired: bool = False
    ) -> Candidate:
        fields = scores.log_fields()
        fields |= duel_fields(self._duels, self._model.pool) if self._model.pool else {}
        tested = Candidate(progress, weights, fields, scores.returns, paired)
        self._latest, self._varied = tested.score, scores.returns if scores.std else self._varied
        self.ranking.add(tested)
        self._report(tested, kind)
        return tested
