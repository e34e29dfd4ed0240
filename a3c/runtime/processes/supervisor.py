"""The main process of a run with children: it starts, watches, restarts and stops them."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any

import torch

from a3c import system
from a3c.errors import TrainingFailed
from a3c.experience.report import Report
from a3c.runtime.processes import jobs
from a3c.runtime.processes.child import Child, Failure, start_server
from a3c.runtime.processes.jobs import Assignment, Finished, Job, Snapshot, TestResult
from a3c.runtime.topologies.base import Run
from a3c.runtime.watchdog import Watchdog

_POLL_SECONDS = 0.05
_STARTUP_SECONDS = 60.0  # building envs may take longer than a short --timeout
_RESTART_WINDOW = 600.0
_GRACE_SECONDS = 1.5  # to finish the last rollout after a signal or an error
_CALM_GRACE_SECONDS = 5.0
_MOST_WAITING = 4  # snapshots of the grid; beyond that, training waits for the tester


@dataclass
class _Supervised:
    """A job, and the process that holds it at present."""

    work: Assignment
    child: Child | None = None
    watchdog: Watchdog = field(default_factory=lambda: Watchdog(0))
    failures: list[float] = field(default_factory=list)
    games_owed: int = 0  # by a tester

    @property
    def name(self) -> str:
        return self.work.job.name

    @property
    def is_tester(self) -> bool:
        return self.work.job.loop is None


class Supervisor:
    def __init__(self, run: Run, trainers: list[Job], *channels: Any) -> None:
        """It adds the testers. `channels` may hold shared memory, and reach each job's loop."""
        assert run.monitor is not None
        plan, self._monitor, self._signals = run.plan, run.monitor, run.signals
        self._plan, self._settings = plan, plan.settings.processes
        self._shared = run.shared, run.monitor.counters, *channels
        if plan.start:  # children read the shared model, and need only the step count
            light = dataclasses.replace(plan.start, weights={}, optimizer=None)
            plan = dataclasses.replace(plan, start=light)
        testers = [Job(f"tester {i}" if i else "tester", None, i) for i in range(plan.testers)]
        self._processes = [
            _Supervised(Assignment(plan, job, row)) for row, job in enumerate(trainers + testers)
        ]
        self._trainers = self._processes[: len(trainers)]
        self._testers = self._processes[len(trainers) :]
        self._spare_cores = max(system.usable_cores() - len(self._trainers), 0)
        self._test_number = 0
        self._test_results: list[TestResult] = []
        self._polled_at = time.monotonic()

    @property
    def _testing(self) -> bool:
        return self._monitor.counters.wanted_test != 0

    def run(self) -> None:
        monitor = self._monitor
        try:
            for process in self._processes:
                if not self._signals.received:
                    self._start(process)
            while not monitor.stop_reason:
                if not self._testing and (games := monitor.test_games_due()):
                    self._begin_test(games)
                self._poll()
            self._end_training()
            self._await_test()
            for _ in range(len(monitor.evaluations.waiting) + 1):  # the final one comes last
                if monitor.wants_final_test:
                    self._begin_test(self._plan.settings.tester.eval_episodes)
                    self._await_test()
            for process in self._testers:
                if process.child:
                    process.child.send(None)
            self._poll_while(lambda: any(process.child for process in self._testers), 0.3)
        finally:
            for process in self._processes:
                self._dismiss(process)

    def _await_test(self) -> None:
        while self._testing and self._monitor.wants_final_test:
            self._poll()

    def _end_training(self) -> None:
        monitor = self._monitor
        if not (self._plan.settings.tester.eval_every_steps and monitor.wants_final_test):
            monitor.counters.wanted_test = 0  # the final evaluation supersedes it
            for process in self._testers:
                process.games_owed = 0

        def working() -> bool:
            return any(process.child for process in self._trainers)

        if self._plan.saves_replay:
            self._poll_while(working, self._settings.timeout)
        self._poll_while(lambda: working() and not self._signals.received, _CALM_GRACE_SECONDS)
        if self._signals.received:
            self._poll_while(working, _GRACE_SECONDS)
        for process in self._trainers:
            self._dismiss(process)
        monitor.end_training()

    def _poll_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and time.monotonic() < deadline:
            self._poll()

    def _poll(self) -> None:
        wait(
            [process.child.connection for process in self._processes if process.child],
            _POLL_SECONDS,
        )
        # A pause of the whole machine, such as Ctrl-Z, is no child's fault.
        now = time.monotonic()
        elapsed, self._polled_at = min(now - self._polled_at, 1.0), now
        if self._signals.received:
            self._monitor.stop("interrupted")
        self._monitor.check_limits()
        system.wake_fork_server()
        for process in self._processes:
            if process.child and (failure := self._check(process, process.child, elapsed)):
                self._replace(process, failure)
        self._make_room()
        self._monitor.tick()

    def _make_room(self) -> None:
        """Workers leave their cores to an urgent evaluation that is long enough to be shared."""
        if len(self._monitor.evaluations.waiting) > _MOST_WAITING:
            self._monitor.counters.resting = len(self._trainers)
            return
        urgent = self._monitor.evaluations.is_urgent and len(self._testers) > 1
        # A hung tester must not hold up the training.
        busy = sum(
            bool(process.games_owed) and 0 <= process.watchdog.silence < 1
            for process in self._testers
        )
        self._monitor.counters.resting = max(busy - self._spare_cores, 0) if urgent else 0

    def _check(self, process: _Supervised, child: Child, elapsed: float) -> Failure | None:
        counters = self._monitor.counters
        dead = child.exit_code is not None  # asked first, so that its last words are not missed
        for message in child.messages():
            if isinstance(message, Failure):
                return message
            if isinstance(message, Finished):
                self._dismiss(process)
                return None
            if isinstance(message, Report):
                self._monitor.absorb(process.name, message)
            elif isinstance(message, Snapshot):
                self._monitor.pass_marks(message.steps, torch.from_numpy(message.weights))
            elif isinstance(message, TestResult) and message.number == counters.wanted_test:
                self._take_result(process, message)
        if dead:
            return child.death()
        busy = not process.is_tester or process.games_owed > 0
        hang = process.watchdog.check(counters.heartbeats(process.work.row), elapsed, busy)
        return Failure(hang, child.stack()) if hang else None

    def _replace(self, process: _Supervised, failure: Failure) -> None:
        self._dismiss(process)
        if self._signals.received:  # the signal may have reached the whole process group
            return
        now, monitor = time.monotonic(), self._monitor
        process.failures = [at for at in process.failures if now - at < _RESTART_WINDOW] + [now]
        needed = not monitor.stop_reason or (process.is_tester and monitor.wants_final_test)
        exhausted = len(process.failures) > self._settings.max_restarts
        again = needed and not exhausted and not failure.fatal
        if not (needed and failure.fatal):
            outcome = "; restarting it with a fresh seed" if again else ""
            monitor.reporter.warn(f"{process.name} {failure.cause}{outcome}.", failure.details)
        if again:
            monitor.restarts += 1
            process.work = process.work._replace(life=process.work.life + 1)
            self._start(process)
        elif needed and failure.fatal:
            raise TrainingFailed(f"{process.name} {failure.cause}")
        elif needed:
            raise TrainingFailed(
                f"{process.name} {failure.cause}, and has used up its "
                f"{self._settings.max_restarts} restarts (--max-restarts); "
                "fix the cause and --resume"
            )

    def _start(self, process: _Supervised) -> None:
        for attempts_left in reversed(range(self._settings.max_restarts + 1)):
            try:
                start_server(self._plan.envs.backend.slow_imports)
                process.child = Child(process.name, jobs.run, process.work, *self._shared)
                break
            except (EOFError, ConnectionError):
                if not attempts_left:
                    raise TrainingFailed(
                        f"the process that starts {process.name} keeps dying (out of memory?); "
                        "fix the cause and --resume"
                    ) from None
                time.sleep(_POLL_SECONDS)  # until its death shows, so that it is replaced
        heartbeats = self._monitor.counters.heartbeats(process.work.row)
        process.watchdog = Watchdog(self._settings.timeout, heartbeats, _STARTUP_SECONDS)
        self._ask(process)

    def _dismiss(self, process: _Supervised) -> None:
        if process.child:
            process.child.kill()
            process.child = None

    def _begin_test(self, games: int) -> None:
        self._test_number += 1
        self._test_results = []
        self._monitor.counters.wanted_test = self._test_number
        self._monitor.begin_test()
        for process in self._testers:
            process.games_owed = min(games, self._plan.games_per_tester)
            games -= process.games_owed
            self._ask(process)

    def _ask(self, process: _Supervised) -> None:
        if process.child and process.games_owed:
            process.child.send((self._test_number, process.games_owed))

    def _take_result(self, process: _Supervised, result: TestResult) -> None:
        process.games_owed = 0
        self._test_results.append(result)
        if not any(process.games_owed for process in self._testers):
            self._monitor.counters.wanted_test = 0
            self._monitor.end_test(
                [game for result in self._test_results for game in result.games],
                sum(result.cpu_seconds for result in self._test_results),
            )
