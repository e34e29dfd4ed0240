"""A run's tests, from when one is due to what its score means. Each is played in rounds."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from a3c.config.settings import Settings
from a3c.envs.batch import Episode
from a3c.experience.episodes import Scores
from a3c.experience.report import RECENT_EPISODES
from a3c.models.checkpoint import Progress
from a3c.shared.model import SharedModel
from a3c.tester.average import WeightAverage
from a3c.tester.best import Ranking, Score, Tested
from a3c.tester.glitches import GlitchFilter, without
from a3c.tester.schedule import Schedule
from a3c.tester.target import Pace, targets_of

_STEPS_PER_UPDATE = 50  # an update costs about as much as playing this many steps
_MAX_TEST = 3  # in full tests
_PAUSE, _PAUSE_BEFORE_A_TARGET = 0.5, 0.1  # seconds; cheap tests should not flood the log


class Verdict(NamedTuple):
    progress: Progress  # of the snapshot
    score: Score
    target_reached: str | None
    is_replay: bool
    glitch: float | None


@dataclass
class _Test:
    progress: Progress
    replayed: Tested | None = None  # a contender that is tested again at the end
    games: list[Episode] = field(default_factory=list)
    glitch: float = 0.0  # the score of a game that was played again


class Evaluations:
    def __init__(
        self,
        settings: Settings,
        atari: bool,
        model: SharedModel,
        start: Progress,
        cores: int | None,
        testers: int,
    ) -> None:
        """The budget is a share of `cores`. With None, work is counted, so that runs repeat."""
        self._settings, self._limits, self._model = settings.tester, settings.limits, model
        self._start, self._cores, self._first_version = start, cores, model.version
        self._atari, self._full = atari, settings.tester.eval_episodes
        self._round = min(max(-(-self._full // 2), testers), self._full)
        self._targets, self._pace = targets_of(settings.limits), Pace()
        pause = _PAUSE_BEFORE_A_TARGET if self._targets else _PAUSE
        self._schedule = Schedule(settings.tester, start, pause if cores else None)
        span = settings.tester.eval_average if self._full else 0
        learned = max(group.span.stop for group in model.groups.values())
        self.average = WeightAverage(model.weights, span, start.steps, learned)
        self.waiting: deque[tuple[Progress, Tensor]] = deque()  # snapshots of the grid
        self.test: _Test | None = None
        self.glitches = GlitchFilter()
        self._final_begun, self._silent_until = False, 0.0
        self.restart_ranking()

    def restart_ranking(self) -> None:
        self.ranking = Ranking(self._settings, self._limits.target_reward is not None)

    def enqueue(self, progress: Progress, weights: Tensor) -> None:
        if self._full:
            self.waiting.append((progress, self.average.including(weights, progress.steps)))

    def follow_training(self, steps: int, reward_per_step: float, figures: Score) -> None:
        if self._targets and "train_length" in figures:
            reward = self._pace.score(steps, reward_per_step, figures["train_length"])
            for target in self._targets:
                by_reward = target.field == "reward_mean"
                target.follow(reward if by_reward else figures.get("train_success", 0))

    def begin_if_due(self, now: Progress) -> int:
        """Freezes a snapshot if a test is due. Returns the games of its first round, or 0."""
        if self.waiting:
            return self._begin(*self.waiting.popleft(), self._full)
        closeness = max((target.closeness for target in self._targets), default=None)
        if not self._full or now.seconds < self._silent_until:
            return 0
        if not (games := self._schedule.episodes_due(now, self._work(now), closeness)):
            return 0
        self._schedule.begin(now)
        return self._begin(now, self.average.at(now.steps), games)

    def begin_closing_test(self, now: Progress) -> int:
        """Once training has ended: the rest of the grid, the last weights, then the contenders."""
        if self.waiting or not self._full:
            return self.begin_if_due(now)
        if not self._final_begun:
            self._final_begun = True
            return self._begin(now, self.average.at(now.steps), self._full)
        for contender in self.ranking.contenders:
            return self._begin(contender.progress, contender.weights, self._round, contender)
        return 0

    def _begin(
        self, progress: Progress, weights: Tensor, games: int, replayed: Tested | None = None
    ) -> int:
        """The test's score, its step count and its file all describe this one copy."""
        self._model.snapshot.copy_(weights)
        self.test = _Test(progress, replayed)
        for target in self._targets:
            target.begin_test()
        return games

    @property
    def is_urgent(self) -> bool:
        """A test that may end the run is worth more than the steps that it displaces."""
        # On the user's own schedule, tests may follow each other with no break.
        return bool(self.test and self.test.games) and not self._settings.has_schedule

    def add_round(self, games: list[Episode], seconds: float, now: Progress) -> int:
        """Returns the games of the next round. With 0, call `end`."""
        assert self.test is not None
        cost = seconds if self._cores else sum(game.length for game in games)
        self._schedule.charge(cost, len(games), self._work(now))
        self.test.games += games
        if glitches := self.glitches.find(games):
            self.test.games = without(self.test.games, glitches)
            self.test.glitch = glitches[0].score
            return len(glitches)
        scores, played = Scores.of(self.test.games, self._atari), len(self.test.games)
        met = [target for target in self._targets if target.is_met(scores)]
        if self.test.replayed:
            wanted = self._full if self.ranking.beats_proven(scores.log_fields()) else 0
        elif not met:
            wanted = 0
        elif played < self._full or not self._settings.routine_episodes:
            wanted = self._full
        else:
            wanted = 0 if any(x.will_hold(scores) for x in met) else _MAX_TEST * self._full
        return max(min(wanted - played, self._round), 0)

    def end(self) -> Verdict:
        assert self.test is not None
        test, self.test = self.test, None
        scores = Scores.of(test.games, self._atari)
        score = scores.log_fields()
        if test.replayed:
            self.ranking.contenders.remove(test.replayed)
        for target in self._targets:
            target.end_test(score)
        self.ranking.add(Tested(test.progress, score, self._model.snapshot.clone()))
        reached = None if test.replayed else self._reached(scores)
        glitch = test.glitch if self.glitches.is_absurd(test.glitch) else None
        return Verdict(test.progress, score, reached, test.replayed is not None, glitch)

    def give_up(self, now: Progress) -> None:
        """On games that take too long. The next test waits until the run is much older."""
        self.test, self._silent_until = None, 4 * now.seconds

    def judge_by_training(self, games: Sequence[Episode], now: Progress, last: bool) -> str | None:
        """With no tester, recent games stand for the latest weights. Returns a target reached."""
        enough = len(games) >= RECENT_EPISODES
        if self._full or not games or not (enough or last):
            return None
        if not (games := without(games, self.glitches.find(games))):
            return None
        scores = Scores.of(games, self._atari)
        score = scores.log_fields() | {"test_episodes": 0}
        self.ranking.add(Tested(now, score, self._model.weights.clone()))
        return self._reached(scores) if enough else None

    def _reached(self, scores: Scores) -> str | None:
        return next((target.name for target in self._targets if target.is_met(scores)), None)

    def _work(self, now: Progress) -> float:
        if self._cores:
            return (now.seconds - self._start.seconds) * self._cores
        updates = self._model.version - self._first_version
        return 2.0 * (now.steps - self._start.steps) + _STEPS_PER_UPDATE * updates
