"""Runs the tests of `a3c.tester` on the run's weights, one round of episodes at a time."""

from collections import deque
from collections.abc import Sequence

from torch import Tensor

from a3c import system
from a3c.envs.batch import Episode
from a3c.experience.episodes import Played, Round, Score, Scores
from a3c.models.checkpoint import Progress
from a3c.runtime.plan import Plan
from a3c.shared.model import SharedModel
from a3c.tester.average import WeightAverage
from a3c.tester.budget import Budget
from a3c.tester.evaluations import Evaluations, OnResult, Test
from a3c.tester.ranking import Candidate


class Testing:
    """Each method that returns a `Round` returns None when there is nothing more to play."""

    def __init__(self, plan: Plan, model: SharedModel, report: OnResult) -> None:
        settings, start = plan.settings, plan.first_progress
        self._model, self._is_atari = model, bool(plan.task.atari)
        # A tester takes one of the run's cores, whereas a test between rollouts pauses them all.
        trainers = plan.workers + plan.topology.has_queue
        cores = min(system.usable_cores(), trainers) if plan.testers else 1
        budget = Budget(settings.tester, start, model, cores if settings.processes.workers else 0)
        self.evaluations = Evaluations(
            settings, self._is_atari, model, budget, report, plan.testers
        )
        span = settings.tester.eval_average if plan.envs_per_tester else 0
        learned = max(group.span.stop for group in model.groups.values())
        self.average = WeightAverage(model.weights, span, start.steps, learned)
        self.waiting: deque[tuple[Progress, Tensor]] = deque()  # for --eval-every-steps
        self.is_closing = self.is_playing = False

    def begin_if_due(self, now: Progress, training: Score) -> Round | None:
        if self.waiting:
            return self._begin(self.evaluations.test(*self.waiting.popleft()))
        if (spare := self.evaluations.spare_if_due(now, training)) is None:
            return None
        weights = self.average.including(self._model.weights, now.steps)
        return self._begin(self.evaluations.test(now, weights, spare))

    def begin_closing(self, now: Progress, met_target: bool) -> Round | None:
        """Begin the tests that follow training. A model that met a target needs no rivals."""

        def closing() -> Test:
            while self.waiting and not met_target:
                yield from self.evaluations.test(*self.waiting.popleft())
            if not met_target:
                last = self._model.weights.clone()
                average = self.average.including(last, now.steps)
                yield from self.evaluations.compare(now, last, average)
            if best := self.evaluations.ranking.best:
                yield from self.evaluations.score(now, best)

        self.is_closing, self.evaluations.is_confirming = True, False
        return self._begin(closing())

    def _begin(self, test: Test) -> Round | None:
        self._test, self.is_playing = test, True
        return self.end_round(None)

    def end_round(self, played: Played | None) -> Round | None:
        try:
            return self._test.send(played) if played else next(self._test)
        except StopIteration:
            self.is_playing = False
            return None

    def rank_by_training(self, episodes: Sequence[Episode], now: Progress, is_last: bool) -> Score:
        """With no tester, let recent episodes stand for the latest weights. Returns their score."""
        if not self.evaluations.outliers.passes(episodes, anyway=is_last):
            return {}
        score = Scores.of(episodes, self._is_atari).log_fields() | {"test_episodes": 0}
        self.evaluations.ranking.add(Candidate(now, self._model.weights.clone(), score))
        return score
