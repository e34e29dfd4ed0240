"""What each kind of child process runs."""

import time
from multiprocessing.connection import Connection
from typing import NamedTuple

from a3c.envs.batch import Episode
from a3c.experience.report import Report
from a3c.policy.checkpoint import Progress
from a3c.runtime import actor_learner
from a3c.runtime.actor_learner import Slots
from a3c.runtime.compute import keep_freed_memory, one_thread
from a3c.runtime.plan import Plan
from a3c.runtime.tester import Tester
from a3c.runtime.worker import Link, Worker, process_seed
from a3c.shared.counters import Counters
from a3c.shared.model import SharedModel
from a3c.shared.parameters import Team

_REPORT_INTERVAL = 0.2
_REST_SECONDS = 0.02


class Assignment(NamedTuple):
    plan: Plan
    role: str  # worker, actor, learner or tester
    row: int  # in the counters; for a worker or actor also its number
    life: int  # restarts so far


class TestResult(NamedTuple):
    number: int
    games: list[Episode]
    cpu_seconds: float


class Finished(NamedTuple):
    """The process has ended because the run has."""


class _Unwanted(Exception):
    pass


class _ChildLink(Link):
    def __init__(self, connection: Connection, job: Assignment, counters: Counters) -> None:
        super().__init__(Team())
        self._connection, self._counters = connection, counters
        self._row, self._settings = job.row, job.plan.settings
        self._reported_at = 0.0

    def proceed(self) -> int | None:
        self.beat()
        while self._row < self._counters.resting and not self._counters.stopped:
            time.sleep(_REST_SECONDS)
            self.beat()
        if time.monotonic() - self._reported_at > _REPORT_INTERVAL:
            self.send_report()
        now = Progress(self._counters.steps, self._counters.episodes)
        # Checked here too, since the supervisor could be many rollouts late.
        return None if self._counters.stopped or now.limit_reached(self._settings) else now.steps

    def send_report(self) -> None:
        self._connection.send(self.report)
        self.report, self._reported_at = Report(), time.monotonic()

    def count(self, steps: int, episodes: int) -> None:
        self._counters.add(self._row, steps, episodes)

    def beat(self) -> None:
        self._counters.beat(self._row)


def train(
    connection: Connection, job: Assignment, model: SharedModel, counters: Counters, slots: Slots
) -> None:
    link = _ChildLink(connection, job, counters)
    seed = process_seed(job.plan, job.row, job.life)
    try:
        with one_thread(seed):
            if job.role == "worker":
                Worker(job.plan, model, link, job.row, seed, link.team).act_and_learn()
            elif job.role == "actor":
                actor_learner.act(Worker(job.plan, model, link, job.row, seed, None), slots)
            else:
                actor_learner.learn(Worker(job.plan, model, link, 0, seed, link.team), slots)
    finally:
        link.send_report()
    connection.send(Finished())


def test(
    connection: Connection, job: Assignment, model: SharedModel, counters: Counters, slots: Slots
) -> None:
    keep_freed_memory()
    plan = job.plan
    seed = process_seed(plan, job.row - plan.settings.worker_count - 1, job.life, tester=True)
    with one_thread(seed):
        tester = Tester(plan, model, plan.games_per_tester, seed)
        counters.beat(job.row)
        while request := connection.recv():
            number, episodes = request

            def beat(number: int = number) -> None:
                counters.beat(job.row)
                if counters.wanted_test != number:
                    raise _Unwanted

            started = time.process_time()
            try:
                games = tester.play(episodes, beat)
            except _Unwanted:
                continue
            connection.send(TestResult(number, games, time.process_time() - started))
        tester.close()
    connection.send(Finished())
