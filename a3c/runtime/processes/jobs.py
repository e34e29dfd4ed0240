"""What each kind of child process runs."""

import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np

from a3c import system
from a3c.envs.curriculum import EnvCall
from a3c.experience.report import Report
from a3c.models.checkpoint import Progress
from a3c.policy.compute import one_thread
from a3c.runtime.monitoring.grid import spacings
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.processes.child import Ending
from a3c.runtime.tester import Tester
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator
from a3c.shared.counters import Counters, Stage
from a3c.shared.model import SharedModel

_REPORT_INTERVAL = 0.2
_REST_SECONDS = 0.02


class Job(NamedTuple):
    """What a topology asks one process to do."""

    name: str
    loop: Callable[..., None] | None  # called with a Worker and the channels; None for a tester
    number: int  # among the processes of its kind
    learns: bool = True
    acts: bool = True


class Assignment(NamedTuple):
    """All that a child process needs to know about its job."""

    plan: Plan
    job: Job
    row: int  # in the counters
    life: int = 0  # how often it has been restarted


class Numbered(NamedTuple):
    """A `Round` on its way to a tester, or the `Played` that answers it."""

    number: int
    content: Any


class Snapshot(NamedTuple):
    """The weights that acted in a rollout that passed a mark of a grid."""

    steps: int
    weights: np.ndarray  # a pipe would pass a tensor as a file descriptor


class Notice(NamedTuple):
    """A warning for the user, which follows the name of the process."""

    text: str


class Finished(NamedTuple):
    """The process has ended because the run has."""


class ChildLink(Link):
    """A child's link to the run: a pipe to the supervisor, and the shared counters."""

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
        """Make the callback's new calls on this process's envs."""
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
    """Do the job until the run ends. This is the main function of a child process."""
    plan, job = work.plan, work.job
    link = ChildLink(connection, work, counters, shared.model)
    seed = plan.seed(work.row if job.loop else job.number, work.life, tester=not job.loop)
    Ending.patient = True
    counters.set_stage(work.row, Stage.BUILDING)
    try:
        with one_thread(seed):
            if job.loop is None:
                tester = Tester(plan, shared.model, link, job.number, seed)
                _test(connection, tester, link, counters)
            else:
                link.take_calls()
                ranks = Communicator() if job.learns else None
                job.loop(Worker(plan, shared, link, job.number, seed, ranks), *channels)
    finally:
        link.close()
    connection.send(Finished())


def _test(connection: Connection, tester: Tester, link: ChildLink, counters: Counters) -> None:
    """Play each round that the supervisor sends, until the process is dismissed."""
    system.keep_freed_memory()
    link.ready()

    def gives_up(waited: float) -> bool:
        return counters.wanted_round != order.number or waited > counters.patience

    while True:
        Ending.patient = False  # it is safe to end while waiting
        while not connection.poll(0.2):  # on Windows no signal cuts a read short
            link.heartbeat()
        order = connection.recv()
        Ending.patient = True
        if isinstance(order, EnvCall):
            link.envs.call(order)
        else:
            connection.send(Numbered(order.number, tester.play(order.content, gives_up)))
