"""The run's bookkeeper: limits, evaluations, saves and reports. The only writer of its files."""

import dataclasses
import time
from collections import Counter
from typing import Any

from torch import Tensor

from a3c import system
from a3c.envs.batch import Episode
from a3c.envs.metrics import as_fields, mean_metrics
from a3c.errors import TrainingFailed
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.policy.network import Network
from a3c.reporting.reporter import Reporter
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.saver import Saver
from a3c.shared.counters import Counters
from a3c.tester.evaluations import Evaluations
from a3c.tester.grid import Grid

_ROW_INTERVAL = 1.0


class Monitor:
    def __init__(
        self, plan: Plan, network: Network, shared: SharedState, reporter: Reporter
    ) -> None:
        settings, self._model, self.reporter = plan.settings, shared.model, reporter
        self._limits, self._save_interval = settings.limits, settings.files.checkpoint_interval
        self._rollout_steps = settings.rollouts.num_steps * settings.rollouts.envs_per_worker
        start = self._start = plan.first_progress
        # A row for each worker, learner and tester, if they are all different processes.
        rows = plan.workers + plan.learners + plan.testers
        self.counters = Counters(rows, start.steps, start.episodes)
        self.saver = Saver(plan, network, shared, reporter.warn)
        # Evaluating in the training process pauses all of it; a tester takes one core of several.
        # The rest of the machine may belong to other runs.
        trainers = plan.workers + plan.topology.has_queue
        cores = min(system.usable_cores(), trainers) if plan.testers else 1
        self.evaluations = Evaluations(
            settings.tester,
            settings.limits,
            plan.task,
            shared.model,
            start,
            self.saver.best_score,
            cores if settings.processes.workers else None,
        )
        span = start.steps, settings.limits.max_steps
        self._test_grid = Grid(settings.tester.eval_every_steps, *span)
        self._keep_grid = Grid(settings.files.keep_every_steps, *span)
        self.stop_reason: str | None = None
        self.restarts = 0
        self._totals = Report()
        self._faults_by_process: Counter[tuple[str, str]] = Counter()
        self._began = time.monotonic()
        self._stopped_at: float | None = None
        self._last_row = self._last_save = start
        self.saver.save_last(start)

    @property
    def progress(self) -> Progress:
        seconds = self._start.seconds + (self._stopped_at or time.monotonic()) - self._began
        return Progress(self.counters.steps, self.counters.episodes, seconds)

    def absorb(self, process: str, report: Report) -> None:
        self._totals.absorb(report)
        if report.logged:
            self.reporter.games(report.logged, self.progress.seconds)
        if rollouts := report.counts["reward_per_step"]:
            self.evaluations.follow_pace(
                rollouts * self._rollout_steps,
                report.sums["reward_per_step"] / rollouts,
                self._training_figures(),
            )
        for cause, count in report.faults.items():
            before = self._faults_by_process[process, cause]
            total = self._faults_by_process[process, cause] = before + count
            if not before or len(str(total)) > len(str(before)):  # the 1st, 10th, 100th...
                self.reporter.warn(
                    f"{process} met a {cause} and went on without it ({total} so far)."
                )

    def pass_marks(self, steps: int, weights: Tensor) -> None:
        """Takes a copy of the weights that acted in the rollout that brought the run to `steps`."""
        for mark in self._test_grid.passed(steps):
            self.evaluations.enqueue(dataclasses.replace(self.progress, steps=mark), weights)
        self._keep(steps, weights)

    def _keep(self, steps: int, weights: Tensor) -> None:
        for mark in self._keep_grid.passed(steps):
            self.saver.keep(weights, dataclasses.replace(self.progress, steps=mark))

    def stop(self, reason: str) -> None:
        """The first reason stands, unless the run then goes wrong."""
        if self.stop_reason is None or reason in ("interrupted", "error"):
            self.stop_reason = reason
        self.counters.stop()

    def check_limits(self) -> None:
        if reason := self.progress.limit_reached(self._limits):
            self.stop(reason)

    def tick(self) -> None:
        """Call often: writes whatever is due."""
        now = self.progress
        self.evaluations.average.follow(now.steps)
        if now.seconds - self._last_row.seconds >= _ROW_INTERVAL:
            self._write_row(now)
        if now.seconds - self._last_save.seconds >= self._save_interval:
            self._last_save = now
            self.reporter.write_games()  # a run resumed from here will not play them again
            self.saver.save_last(now)

    def end_training(self) -> None:
        """Stop the clock and save, before the final evaluation, which may be slow."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
            self._write_row(self.progress)
            self._keep(self.counters.steps + 1, self._model.weights)  # it may end on a mark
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
        own = as_fields(mean_metrics(game.metrics for game in self._totals.games))
        self.reporter.train_row(row | self._training_figures() | self._totals.take_means() | own)

    def test_games_due(self) -> int:
        return self.evaluations.games_due(self.progress, self._training_figures())

    @property
    def wants_final_test(self) -> bool:
        """The evaluation that met a target was the final one."""
        return self.stop_reason in ("max_steps", "max_episodes", "max_time")

    def begin_test(self) -> None:
        if self.stop_reason and not self.evaluations.waiting:
            self.reporter.note("Training has ended; the final evaluation is running.")
        self.evaluations.begin(self.progress)

    def end_test(self, games: list[Episode], seconds: float) -> None:
        self._totals.add_time("testing", seconds)
        progress, score, is_best, reached = self.evaluations.end(games, seconds, self.progress)
        if is_best:
            self.saver.save_snapshot(progress, score)
        best = {"best_reward": (self.saver.best_score or score)["reward_mean"]}
        training = {k: x for k, x in self._training_figures().items() if k == "train_reward"}
        self.reporter.test_row(dataclasses.asdict(progress) | score | best | training, is_best)
        if reached:
            self.stop(reached)
        elif self._limits.target_success is not None and "success_rate" not in score:
            self.reporter.warn_once(
                "No test game has reported info['is_success'], which --target-success needs."
            )

    def finish(self, error: str | None) -> dict[str, Any]:
        self.end_training()
        now, best = self.progress, self.saver.best_score or {}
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
