"""A run's evaluations, from when one is due to what its score means."""

from collections import deque
from typing import NamedTuple

from torch import Tensor

from a3c.config.settings import Limits, TesterSettings
from a3c.envs.batch import Episode
from a3c.envs.task import Task
from a3c.experience.games import Scores
from a3c.models.checkpoint import Progress
from a3c.shared.model import SharedModel
from a3c.tester.average import WeightAverage
from a3c.tester.best import BestScore, Score
from a3c.tester.schedule import Schedule

_STEPS_PER_UPDATE = 50  # an update costs about as much as playing this many steps
# Guesses at a game's cost, until one has been played.
_GAME_STEPS, _GAME_SECONDS, _IMAGE_GAME_SECONDS = 20, 0.002, 0.1


class Verdict(NamedTuple):
    progress: Progress  # of the snapshot
    score: Score
    is_best: bool
    target_reached: str | None


class Evaluations:
    def __init__(
        self,
        settings: TesterSettings,
        limits: Limits,
        task: Task,
        model: SharedModel,
        start: Progress,
        best: Score | None,
        cores: int | None,
    ) -> None:
        """The budget is a share of `cores`. With None, work is counted, so that runs repeat."""
        self._settings, self._limits, self._model = settings, limits, model
        self._start, self._cores, self._first_version = start, cores, model.version
        self._atari = task.game is not None
        seconds = _IMAGE_GAME_SECONDS if task.observations.has_images else _GAME_SECONDS
        first_cost = seconds if cores else _GAME_STEPS
        self._schedule = Schedule(settings, limits, start, first_cost, repeatable=not cores)
        self.average = WeightAverage(model.weights, settings.eval_average, start.steps)
        self.best = BestScore(settings, limits.target_reward is not None, best)
        self._near_target = False
        self._under_test = start
        self._latest: Score = {}
        self.waiting: deque[tuple[Progress, Tensor]] = deque()  # snapshots of the grid

    def enqueue(self, progress: Progress, weights: Tensor) -> None:
        self.waiting.append((progress, self.average.including(weights, progress.steps)))

    def follow_pace(self, steps: int, reward_per_step: float, training: Score) -> None:
        if self._atari:
            self._schedule.follow_pace(steps, reward_per_step, training.get("train_length", 0))

    def games_due(self, now: Progress, training: Score) -> int:
        """0 if no evaluation is due. `training` holds the figures of recent training games."""
        if self.waiting:
            return self._settings.eval_episodes
        latest = training | self._latest
        length = latest.get("train_length", 0)
        if self._atari and length:
            latest["pace"] = self._schedule.score_at_pace(length)
        self._near_target = self._schedule.is_near(
            [latest[name] for name in ("train_reward", "pace", "reward_mean") if name in latest],
            [latest[name] for name in ("train_success", "success_rate") if name in latest],
        )
        return self._schedule.games_due(now, self._work(now), self._near_target, length)

    @property
    def is_urgent(self) -> bool:
        """An evaluation that may end the run is worth more than the steps that it displaces."""
        # On the user's own schedule evaluations may follow each other with no break.
        return self._near_target and not self._settings.has_schedule

    def begin(self, now: Progress) -> None:
        """Freeze a snapshot. Its score, its step count and its file all describe this copy."""
        self._under_test, weights = (
            self.waiting.popleft() if self.waiting else (now, self.average.at(now.steps))
        )
        self._model.snapshot.copy_(weights)
        self._schedule.begin(now)

    def end(self, games: list[Episode], seconds: float, now: Progress) -> Verdict:
        scores = Scores.of(games, self._atari)
        cost = seconds if self._cores else sum(scores.lengths)
        self._schedule.charge(cost, self._work(now), scores.lengths)
        # A routine evaluation has too few games to tell, but makes a full one due.
        full = len(games) >= self._settings.eval_episodes
        reached = self._target_reached(scores) if full else None
        self._latest = scores.log_fields()
        is_best = self.best.offer(self._latest, reached is not None)
        return Verdict(self._under_test, self._latest, is_best, reached)

    def _target_reached(self, scores: Scores) -> str | None:
        reward, success = self._limits.target_reward, self._limits.target_success
        if success is not None and (scores.success_rate or 0) >= success:
            return "target_success"
        return "target_reward" if reward is not None and scores.mean >= reward else None

    def _work(self, now: Progress) -> float:
        if self._cores:
            return (now.seconds - self._start.seconds) * self._cores
        updates = self._model.version - self._first_version
        return 2.0 * (now.steps - self._start.steps) + _STEPS_PER_UPDATE * updates
