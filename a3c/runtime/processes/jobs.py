"""What each kind of child process runs."""

import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from a3c import system
from a3c.envs.batch import Episode
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.policy.compute import one_thread
from a3c.runtime.open_envs import EnvCall
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.processes.child import Ending
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator
from a3c.shared.counters import Counters, Stage
from a3c.shared.model import SharedModel
from a3c.tester.grid import spacings
from a3c.tester.tester import Abandoned, Tester

_REPORT_INTERVAL = 0.2
_REST_SECONDS = 0.02


class Job(NamedTuple):
    """A topology's order for one process."""

    name: str
    loop: Callable[..., None] | None  # takes a Worker and the channels; a tester has none
    number: int  # among its kind
    learns: bool = True
    acts: bool = True


class Assignment(NamedTuple):
    plan: Plan
    job: Job
    row: int  # in the counters
    life: int = 0  # restarts so far


class Round(NamedTuple):
    """A tester's share of a round of games."""

    number: int
    games: int


class Played(NamedTuple):
    number: int
    games: list[Episode] | None  # None if they took too long
    seconds: float


class Snapshot(NamedTuple):
    """The weights that acted in a rollout that passed a mark of a grid."""

    steps: int
    weights: np.ndarray  # a pipe would pass a tensor as a file descriptor


class Notice(NamedTuple):
    text: str


class Finished(NamedTuple):
    """The process has ended because the run has."""


class ChildLink(Link):
    def __init__(
        self, connection: Connection, work: Assignment, counters: Counters, model: SharedModel
    ) -> None:
        super().__init__()
        self._connection, self._counters, self._model = connection, counters, model
        self._spacings = spacings(work.plan.settings)
        self._row, self._limits = work.row, work.plan.settings.limits
        self._reported_at = 0.0

    def ready(self) -> None:
        self._counters.set_stage(self._row, Stage.READY)
        self.send_report()  # wakes the supervisor, which starts the clock

    def proceed(self) -> int | None:
        if not self._reported_at:
            self.ready()
        self.heartbeat()
        while self._row < self._counters.resting and not self._counters.stopped:
            time.sleep(_REST_SECONDS)
            self.heartbeat()
        self.take_calls()
        if time.monotonic() - self._reported_at > _REPORT_INTERVAL:
            self.send_report()
        now = Progress(self._counters.steps, self._counters.episodes)
        # Checked here too, since the supervisor could be many rollouts late.
        return None if self._counters.stopped or now.limit_reached(self._limits) else now.steps

    def take_calls(self) -> None:
        while len(self.envs.calls) < self._counters.env_calls:
            self.envs.call(self._connection.recv())

    def send_report(self) -> None:
        self._connection.send(self.report)
        self.report, self._reported_at = Report(), time.monotonic()

    def count(self, steps: int, episodes: int) -> None:
        before = self._counters.steps
        self._counters.add(self._row, steps, episodes)
        after = self._counters.steps
        self.report.number_episodes(after, self._counters.episodes)
        # The supervisor would notice a mark many updates late. Two workers may both see one.
        if any((before - 1) // every < (after - 1) // every for every in self._spacings):
            self._connection.send(Snapshot(after, self._model.weights.numpy().copy()))

    def heartbeat(self) -> None:
        Ending.check()
        self._counters.heartbeat(self._row)

    def close(self) -> None:
        Ending.begin_closing()
        try:
            self.send_report()
        finally:  # the supervisor may be dead
            self._counters.set_stage(self._row, Stage.CLOSING)
            if problem := self.envs.close():
                self._connection.send(Notice(problem))


def run(
    connection: Connection,
    work: Assignment,
    shared: SharedState,
    counters: Counters,
    *channels: Any,
) -> None:
    plan, job = work.plan, work.job
    link = ChildLink(connection, work, counters, shared.model)
    seed = plan.seed(work.row if job.loop else job.number, work.life, tester=not job.loop)
    Ending.patient = True
    counters.set_stage(work.row, Stage.BUILDING)
    try:
        with one_thread(seed):
            if job.loop is None:
                _test(connection, work, shared.model, counters, link, seed)
            else:
                link.take_calls()
                ranks = Communicator() if job.learns else None
                job.loop(Worker(plan, shared, link, job.number, seed, ranks), *channels)
    finally:
        link.close()
    connection.send(Finished())


def _test(
    connection: Connection,
    work: Assignment,
    model: SharedModel,
    counters: Counters,
    link: ChildLink,
    seed: int,
) -> None:
    system.keep_freed_memory()
    plan = work.plan
    envs = replace(plan.envs_of(work.job.number, tester=True), heartbeat=link.heartbeat)
    tester = Tester(
        plan.settings.tester, plan.new_network(), model, envs, plan.episodes_per_tester, seed
    )
    if tester.envs:
        link.envs.add_batch(tester.envs)
    link.ready()

    def play(number: int, games: int) -> Played:
        def heartbeat() -> None:
            link.heartbeat()
            counters.count_test_step(work.row)
            if counters.wanted_round != number or tester.waited > counters.patience:
                raise Abandoned

        started = system.unqueued_seconds()  # the workers' turns on its core are not its cost
        played = tester.try_to_play(games, heartbeat)
        return Played(number, played, system.unqueued_seconds() - started)

    while True:
        Ending.patient = False  # waiting is a safe point
        while not connection.poll(0.2):  # on Windows no signal cuts a read short
            link.heartbeat()
        order = connection.recv()
        Ending.patient = True
        if isinstance(order, EnvCall):
            link.envs.call(order)
        else:
            connection.send(play(*order))
