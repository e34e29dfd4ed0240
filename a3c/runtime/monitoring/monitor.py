"""The run's bookkeeper: limits, evaluations, saves and reports. The only writer of its files."""

import dataclasses
import math
import time
import traceback
from collections import Counter
from typing import Any

from torch import Tensor

from a3c import system
from a3c.envs.batch import Episode
from a3c.envs.metrics import as_fields, mean_metrics
from a3c.errors import TrainingFailed, describe
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.policy.network import Network
from a3c.reporting import text
from a3c.reporting.reporter import Reporter
from a3c.runtime.monitoring.callback import Callback, RunControl
from a3c.runtime.monitoring.clock import Clock
from a3c.runtime.monitoring.saver import Saver
from a3c.runtime.open_envs import EnvCall
from a3c.runtime.plan import Plan, SharedState
from a3c.shared.counters import Counters
from a3c.tester.best import Score
from a3c.tester.evaluations import Evaluations, Verdict
from a3c.tester.grid import Grid

_ROW_INTERVAL = 1.0
_NOTE_INTERVAL = 5.0  # while there are no rows to show
_MIN_PATIENCE = 45.0  # seconds for a game of the final evaluation


class Monitor:
    def __init__(
        self,
        plan: Plan,
        network: Network,
        shared: SharedState,
        reporter: Reporter,
        callback: Callback | None,
    ) -> None:
        settings, self._model, self.reporter = plan.settings, shared.model, reporter
        self._limits, self._save_interval = settings.limits, settings.files.checkpoint_interval
        self._has_schedule, self._has_tester = (
            settings.tester.has_schedule,
            bool(settings.tester.eval_episodes),
        )
        self._rollout_steps = settings.rollouts.num_steps * settings.rollouts.envs_per_worker
        # MPI ranks must agree on the rate, and only this one has the clock.
        self._schedule = None if plan.topology.uses_mpi else shared.optimizer.schedule
        start = plan.first_progress
        # A row for each worker, learner and tester, if they are all different processes.
        rows = plan.workers + plan.learners + plan.testers
        self.counters = Counters(rows, start.steps, start.episodes)
        self.saver = Saver(plan, network, shared, reporter.warn)
        # Evaluating in the training process pauses all of it; a tester takes one core of several.
        # The rest of the machine may belong to other runs.
        trainers = plan.workers + plan.topology.has_queue
        cores = min(system.usable_cores(), trainers) if plan.testers else 1
        self.evaluations = Evaluations(
            settings,
            plan.task.atari is not None,
            shared.model,
            start,
            cores if settings.processes.workers else None,
            plan.testers or plan.workers,
        )
        if self.saver.best:
            self.evaluations.ranking.add(self.saver.best)
        span = start.steps, settings.limits.max_steps
        self._test_grid = Grid(settings.tester.eval_every_steps, *span)
        self._keep_grid = Grid(settings.files.keep_every_steps, *span)
        self.stop_reason: str | None = None
        self.restarts = 0
        self._totals = Report()
        self._faults_by_process: Counter[tuple[str, str]] = Counter()
        self._last_row = self._last_save = start
        self._noted_at = time.monotonic()
        self._final_test_from: int | None = None  # the testers' steps
        self._gave_up = False
        self.env_calls: list[EnvCall] = []
        self._calls_ranked = 0
        self._callback, self._control = callback, RunControl(plan, self.stop, self.env_calls)
        self.callback_error: BaseException | None = None
        self.clock = Clock(start.seconds)
        self.saver.save_last(start)

    @property
    def progress(self) -> Progress:
        return Progress(self.counters.steps, self.counters.episodes, self.clock.read())

    def absorb(self, process: str, report: Report) -> None:
        self._totals.absorb(report)
        if report.largest_reward:
            self.evaluations.glitches.largest_reward = report.largest_reward
        if report.has_converged:
            self.stop("converged")
        if report.logged:
            self.reporter.add_episodes(report.logged, self.progress.seconds)
        if rollouts := report.counts["reward_per_step"]:
            self.evaluations.follow_training(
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
        if self.stop_reason is None or (
            reason in ("interrupted", "error") and not self.is_cut_short
        ):
            self.stop_reason = reason
        self.counters.stop()

    @property
    def is_cut_short(self) -> bool:
        return self.stop_reason in ("interrupted", "error")

    def check_limits(self) -> None:
        if reason := self.progress.limit_reached(self._limits):
            self.stop(reason)

    def tick(self) -> None:
        """Call often: writes whatever is due."""
        now = self.progress
        self.evaluations.average.follow(now.steps)
        if self._schedule:
            self._schedule.expect_end(now.steps_at_limit(self._limits))
        if now.seconds - self._last_row.seconds >= _ROW_INTERVAL:
            self._write_row(now)
        if now.seconds - self._last_save.seconds >= self._save_interval:
            self._last_save = now
            self.reporter.write_episodes()  # a run resumed from here will not play them again
            self.saver.save_last(now)
        if self.clock.is_running:
            self._noted_at = time.monotonic()
        elif time.monotonic() - self._noted_at >= _NOTE_INTERVAL:
            self._noted_at = time.monotonic()
            self.reporter.note(self._what_takes_long())

    def _what_takes_long(self) -> str:
        if not self.stop_reason:
            return "Building the envs, which does not count as training time."
        if not self.evaluations.test or not self.wants_final_test:
            return "Waiting for the envs to close; Ctrl-C twice cuts that short."
        steps = self.counters.test_steps - (self._final_test_from or 0)
        return (
            f"The final evaluation has played {steps:,} steps of its games. last.pt is saved, "
            "and Ctrl-C skips the rest."
        )

    def end_training(self) -> None:
        """Stop the clock and save, before the final evaluation, which may be slow."""
        if not self.clock.has_ended:
            self.clock.end()
            self.counters.patience = math.ceil(min(self.patience, 2**62))  # it may be infinite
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
        row |= self._training_figures() | self._totals.take_means() | own
        self.reporter.train_row(row)
        if not self._has_tester:
            self._follow_curriculum()
        reached = self.evaluations.judge_by_training(self._totals.games, now, self.clock.has_ended)
        self._save_if_best()
        if reached:
            self.stop(reached)
        self._call_back("train", row)

    def _call_back(self, kind: str, row: text.Row) -> None:
        if self._callback and not self.callback_error:
            try:
                self._callback({"kind": kind} | row, self._control)
            except (Exception, SystemExit) as error:
                self.callback_error = error
                self.reporter.record(traceback.format_exc())
                self.stop("error")

    @property
    def wants_final_test(self) -> bool:
        """The evaluation that met a target was the final one."""
        orderly = self.stop_reason in (
            "max_steps",
            "max_episodes",
            "max_time",
            "callback",
            "converged",
        )
        return orderly and not self._gave_up

    @property
    def patience(self) -> float:
        """Seconds that a test which holds the run up may wait for one of its games to end."""
        seconds, limit = self.clock.read(), self._limits.max_time or math.inf
        usual = max(_MIN_PATIENCE, seconds / 2)
        if self.stop_reason:
            return usual
        return math.inf if self._has_schedule else min(usual, limit / 4, limit - seconds)

    def begin_test(self) -> int:
        """If one is due. Returns the games of its first round, or 0."""
        if not self.stop_reason:
            games = self.evaluations.begin_if_due(self.progress)
        elif not self.wants_final_test:
            return 0
        else:
            self._follow_curriculum()
            games = self.evaluations.begin_closing_test(self.progress)
            if games and self._final_test_from is None:
                self._final_test_from = self.counters.test_steps
                self.reporter.note("Training has ended; the final evaluation is running.")
        if games:
            self._follow_curriculum()
        return games

    def _follow_curriculum(self) -> None:
        """Scores from before a call to the envs cannot be compared with those after it."""
        calls, known = self.env_calls, self._calls_ranked
        self._calls_ranked = len(calls)
        # Setting the same level again changes nothing, but "next_level()" does.
        if any(not known or x != calls[known - 1] or x.is_bare for x in calls[known:]):
            self.saver.set_best_aside("best-before-call.pt")
            self.evaluations.restart_ranking()

    def end_round(self, shares: list[list[Episode] | None], seconds: float) -> int:
        """A share is None if it was abandoned. Returns the games of the next round, or 0."""
        self._totals.add_time("testing", seconds)
        if None in shares:
            self._give_up()
            return 0
        games = [game for share in shares for game in share or ()]
        if more := self.evaluations.add_round(games, seconds, self.progress):
            return more
        self._end_test(self.evaluations.end())
        return 0

    def _give_up(self) -> None:
        self.evaluations.give_up(self.progress)
        if self.wants_final_test:
            self._gave_up = True
            self.reporter.warn(
                f"The final evaluation was given up, since no game ended within "
                f"{text.clock(self.patience)}. Shorten the games with --max-episode-length, or "
                "use --eval-episodes 0; 'a3c eval' scores a model however long that takes."
            )

    def _end_test(self, verdict: Verdict) -> None:
        progress, score, reached, is_replay, glitch = verdict
        if glitch is not None:
            self.reporter.warn(
                f"A test game scored {glitch:.3g}, which looks like a glitch; it was played again."
            )
        is_best = self._save_if_best(score)
        assert self.saver.best is not None
        best = {"best_reward": self.saver.best.score["reward_mean"]}
        training = {k: x for k, x in self._training_figures().items() if k == "train_reward"}
        row = dataclasses.asdict(progress) | score | best | training
        if is_replay:  # the rows stay in the order of their steps
            self.reporter.note(text.test_line(row, is_best, "again"))
            return
        self.reporter.test_row(row, is_best)
        if reached:
            self.stop(reached)
        elif self._limits.target_success is not None and "success_rate" not in score:
            self.reporter.warn_once(
                "No test game has reported info['is_success'], which --target-success needs."
            )
        self._call_back("test", row)

    def _save_if_best(self, newest: Score | None = None) -> bool:
        """Whether the best snapshot is that of the `newest` score."""
        if (best := self.evaluations.ranking.best) and best is not self.saver.best:
            self.saver.save_best(best)
        return best is not None and best.score is newest

    def finish(self, error: str | None) -> dict[str, Any]:
        self.end_training()
        now, best = self.progress, self.saver.best.score if self.saver.best else {}
        self.saver.save_last(now)
        if self.callback_error:
            error = error or f"the callback raised {describe(self.callback_error)}"
        for name in self.saver.failures.keys() & ("last.pt", "best.pt"):
            folder, why = self.saver.last_path.parent, self.saver.failures[name]
            error = error or f"the model could not be saved in {folder}: {why}"
        if error:
            self.stop_reason = "error"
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
        self.reporter.finish(summary, best, self.saver.best_path)
        if self.callback_error:
            raise self.callback_error
        if error:
            raise TrainingFailed(error)
        return summary
