"""The run's bookkeeper: limits, evaluations, saves and reports. The only writer of its files."""

import dataclasses
import time
from collections import Counter
from typing import Any

from a3c.envs.batch import Episode
from a3c.errors import TrainingFailed
from a3c.experience.games import Scores
from a3c.experience.report import Report
from a3c.policy.checkpoint import Progress
from a3c.policy.network import Network
from a3c.reporting.reporter import Reporter
from a3c.runtime import machine
from a3c.runtime.average import WeightAverage
from a3c.runtime.plan import Plan
from a3c.runtime.saver import Saver
from a3c.runtime.schedule import Schedule
from a3c.shared.counters import Counters
from a3c.shared.model import SharedModel

_ROW_INTERVAL = 1.0
_STEPS_PER_UPDATE = 50  # an update costs about as much as playing this many steps


class Monitor:
    def __init__(
        self, plan: Plan, network: Network, model: SharedModel, reporter: Reporter
    ) -> None:
        self._settings, self._model, self.reporter = plan.settings, model, reporter
        self._start = plan.start.progress if plan.start and plan.resumed else Progress()
        processes = plan.settings.worker_count + 1 + plan.testers  # the 1 is a learner
        self.counters = Counters(processes, self._start.steps, self._start.episodes)
        self.saver = Saver(plan, network, model, reporter.warn)
        self.stop_reason: str | None = None
        self.restarts = 0
        self.near_target = False
        self._average = WeightAverage(model.weights, plan.settings.eval_average, self._start.steps)
        self._totals = Report()
        self._faults_by_process: Counter[tuple[str, str]] = Counter()
        self._atari = plan.task.game is not None
        self._first_version = model.version
        # Evaluating in the training process pauses all of it; a tester takes one core of several.
        self._cores = 1 if plan.is_inline else machine.usable_cores()
        seconds_per_game = 0.1 if plan.task.observations.has_images else 0.002
        first_cost = seconds_per_game if plan.settings.workers else 20
        self._schedule = Schedule(plan.settings, self._start, first_cost)
        self._began = time.monotonic()
        self._stopped_at: float | None = None
        self._last_row = self._last_save = self._under_test = self._start
        self._latest_test: dict[str, Any] = {}
        self.saver.save_last(self._start)

    @property
    def progress(self) -> Progress:
        seconds = self._start.seconds + (self._stopped_at or time.monotonic()) - self._began
        return Progress(self.counters.steps, self.counters.episodes, seconds)

    def absorb(self, process: str, report: Report) -> None:
        self._totals.absorb(report)
        if self._atari and (rollouts := report.counts["reward_per_step"]):
            self._schedule.follow_pace(
                rollouts * self._settings.num_steps * self._settings.envs_per_worker,
                report.sums["reward_per_step"] / rollouts,
                self._training_figures().get("train_length", 0),
            )
        for cause, count in report.faults.items():
            before = self._faults_by_process[process, cause]
            total = self._faults_by_process[process, cause] = before + count
            if not before or len(str(total)) > len(str(before)):  # the 1st, 10th, 100th...
                self.reporter.warn(
                    f"{process} met a {cause} and went on without it ({total} so far)."
                )

    def stop(self, reason: str) -> None:
        """The first reason stands, unless the run then goes wrong."""
        if self.stop_reason is None or reason in ("interrupted", "error"):
            self.stop_reason = reason
        self.counters.stop()

    def check_limits(self) -> None:
        if reason := self.progress.limit_reached(self._settings):
            self.stop(reason)

    def tick(self) -> None:
        """Call often: writes whatever is due."""
        now = self.progress
        self._average.follow(now.steps)
        if now.seconds - self._last_row.seconds >= _ROW_INTERVAL:
            self._write_row(now)
        if now.seconds - self._last_save.seconds >= self._settings.checkpoint_interval:
            self._last_save = now
            self.saver.save_last(now)

    def end_training(self) -> None:
        """Stop the clock and save, before the final evaluation, which may be slow."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
            self._write_row(self.progress)
            self.saver.save_last(self.progress)

    def _training_figures(self) -> dict[str, float]:
        if not (games := self._totals.games):
            return {}
        figures = {
            "train_reward": sum(game.score for game in games) / len(games),
            "train_length": sum(game.length for game in games) / len(games),
        }
        if any(game.success is not None for game in games):
            figures["train_success"] = sum(bool(game.success) for game in games) / len(games)
        return figures

    def _write_row(self, now: Progress) -> None:
        last, self._last_row = self._last_row, now
        row: dict[str, Any] = dataclasses.asdict(now)
        row["steps_per_second"] = (now.steps - last.steps) / max(now.seconds - last.seconds, 0.1)
        row["updates"] = self._model.version
        self.reporter.train_row(row | self._training_figures() | self._totals.take_means())

    def _work(self, now: Progress) -> float:
        if self._settings.workers == 0:  # counted, not timed, so that the run repeats exactly
            updates = self._model.version - self._first_version
            return 2.0 * (now.steps - self._start.steps) + _STEPS_PER_UPDATE * updates
        return (now.seconds - self._start.seconds) * self._cores

    def test_games_due(self) -> int:
        now, latest = self.progress, self._training_figures() | self._latest_test
        length = latest.get("train_length", 0)
        if self._atari and length:
            latest["pace"] = self._schedule.score_at_pace(length)
        self.near_target = self._schedule.is_near(
            [latest[name] for name in ("train_reward", "pace", "reward_mean") if name in latest],
            [latest[name] for name in ("train_success", "success_rate") if name in latest],
        )
        return self._schedule.games_due(now, self._work(now), self.near_target, length)

    @property
    def wants_final_test(self) -> bool:
        """The evaluation that met a target was the final one."""
        return self.stop_reason in ("max_steps", "max_episodes", "max_time")

    def begin_test(self) -> None:
        """Freeze a snapshot. Its score, its step count and its file all describe this copy."""
        self._under_test = self.progress
        self._model.snapshot.copy_(self._average.at(self._under_test.steps))
        self._schedule.begin(self._under_test)
        if self.stop_reason:
            self.reporter.note("Training has ended; the final evaluation is running.")

    def end_test(self, games: list[Episode], seconds: float) -> None:
        settings, scores = self._settings, Scores.of(games, self._atari)
        self._totals.add_time("testing", seconds)
        cost = seconds if settings.workers else sum(scores.lengths)
        self._schedule.charge(cost, self._work(self.progress), scores.lengths)
        reached = None
        if settings.target_reward is not None and scores.mean >= settings.target_reward:
            reached = "target_reward"
        if (
            settings.target_success is not None
            and (scores.success_rate or 0) >= settings.target_success
        ):
            reached = "target_success"
        if len(games) < settings.eval_episodes:
            reached = None  # too few games to tell, but a full evaluation is now due
        self._latest_test = scores.log_fields()
        is_best = self.saver.offer(self._under_test, self._latest_test, reached is not None)
        best = (self.saver.best or self._latest_test)["reward_mean"]
        row = dataclasses.asdict(self._under_test) | self._latest_test | {"best_reward": best}
        self.reporter.test_row(row, is_best)
        if reached:
            self.stop(reached)
        elif settings.target_success is not None and scores.success_rate is None:
            self.reporter.warn_once(
                "No test game has reported info['is_success'], which --target-success needs."
            )

    def finish(self, error: str | None) -> dict[str, Any]:
        self.end_training()
        now, best = self.progress, self.saver.best or {}
        if not self.saver.save_last(now) and error is None:
            error = (
                f"the model could not be saved in {self.saver.last_path.parent}; free some space"
            )
            self.stop("error")
        summary = {
            "stop_reason": self.stop_reason,
            **dataclasses.asdict(now),
            "steps_per_second": now.steps / max(now.seconds, 1e-9),
            "best_reward": best.get("reward_mean"),
            "best_success_rate": best.get("success_rate"),
            "time_spent": self._totals.seconds,
            "restarts": self.restarts,
            "faults": dict(self._totals.faults),
            "error": error,
        }
        self.reporter.finish(summary, self.saver.best_path)
        if error:
            raise TrainingFailed(error)
        return summary
