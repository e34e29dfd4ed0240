"""What each kind of child process runs."""

import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from a3c import system
from a3c.envs.batch import Episode
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.policy.compute import one_thread
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator
from a3c.shared.counters import Counters
from a3c.shared.model import SharedModel
from a3c.tester.grid import spacings
from a3c.tester.tester import Tester

_REPORT_INTERVAL = 0.2
_REST_SECONDS = 0.02


class Job(NamedTuple):
    """A topology's order for one process."""

    name: str
    loop: Callable[..., None] | None  # takes a Worker and the channels; a tester has none
    number: int  # among its kind
    learns: bool = True


class Assignment(NamedTuple):
    plan: Plan
    job: Job
    row: int  # in the counters
    life: int = 0  # restarts so far


class TestResult(NamedTuple):
    number: int
    games: list[Episode]
    cpu_seconds: float


class Snapshot(NamedTuple):
    """The weights that acted in a rollout that passed a mark of a grid."""

    steps: int
    weights: np.ndarray  # a pipe would pass a tensor as a file descriptor


class Finished(NamedTuple):
    """The process has ended because the run has."""


class _Unwanted(Exception):
    pass


class ChildLink(Link):
    def __init__(
        self, connection: Connection, work: Assignment, counters: Counters, model: SharedModel
    ) -> None:
        super().__init__()
        self._connection, self._counters, self._model = connection, counters, model
        self._spacings = spacings(work.plan.settings)
        self._row, self._limits = work.row, work.plan.settings.limits
        self._reported_at = 0.0

    def proceed(self) -> int | None:
        self.heartbeat()
        while self._row < self._counters.resting and not self._counters.stopped:
            time.sleep(_REST_SECONDS)
            self.heartbeat()
        if time.monotonic() - self._reported_at > _REPORT_INTERVAL:
            self.send_report()
        now = Progress(self._counters.steps, self._counters.episodes)
        # Checked here too, since the supervisor could be many rollouts late.
        return None if self._counters.stopped or now.limit_reached(self._limits) else now.steps

    def send_report(self) -> None:
        self._connection.send(self.report)
        self.report, self._reported_at = Report(), time.monotonic()

    def count(self, steps: int, episodes: int) -> None:
        before = self._counters.steps
        self._counters.add(self._row, steps, episodes)
        after = self._counters.steps
        self.report.number_games(after, self._counters.episodes)
        # The supervisor would notice a mark many updates late. Two workers may both see one.
        if any((before - 1) // every < (after - 1) // every for every in self._spacings):
            self._connection.send(Snapshot(after, self._model.weights.numpy().copy()))

    def heartbeat(self) -> None:
        self._counters.heartbeat(self._row)


def run(
    connection: Connection,
    work: Assignment,
    shared: SharedState,
    counters: Counters,
    *channels: Any,
) -> None:
    plan, job = work.plan, work.job
    if job.loop is None:
        _test(connection, work, shared, counters)
    else:
        link = ChildLink(connection, work, counters, shared.model)
        seed = plan.seed(work.row, work.life)
        ranks = Communicator() if job.learns else None
        try:
            with one_thread(seed):
                job.loop(Worker(plan, shared, link, job.number, seed, ranks), *channels)
        finally:
            link.send_report()
    connection.send(Finished())


def _test(
    connection: Connection, work: Assignment, shared: SharedState, counters: Counters
) -> None:
    system.keep_freed_memory()
    plan = work.plan
    seed = plan.seed(work.job.number, work.life, tester=True)
    with one_thread(seed):
        settings, games_at_most = plan.settings.tester, plan.games_per_tester
        tester = Tester(settings, plan.new_network(), shared.model, plan.envs, games_at_most, seed)
        counters.heartbeat(work.row)
        while request := connection.recv():
            number, episodes = request

            def heartbeat(number: int = number) -> None:
                counters.heartbeat(work.row)
                if counters.wanted_test != number:
                    raise _Unwanted

            started = time.process_time()
            try:
                games = tester.play(episodes, heartbeat)
            except _Unwanted:
                continue
            connection.send(TestResult(number, games, time.process_time() - started))
        tester.close()
