"""N real Hogwild workers on one core, as if each had its own.

The workers are threads, of which one runs at a time. Each counts its CPU time, and at every access
to the shared model the one with the least runs next. That gives the staleness and the
seconds of N cores, without start-up, testers, torn writes or memory traffic.
A machine's speed drifts between runs, so the seconds reported are those of a standard core.
"""

import contextlib
import heapq
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from a3c.envs.factory import draw_seeds
from a3c.experience.episodes import Round, Scores
from a3c.experience.rollout import Rollout
from a3c.planning.planner import make_plan
from a3c.planning.request import Request
from a3c.policy.compute import one_thread
from a3c.runtime.plan import Plan
from a3c.runtime.scoring import SCORING_STREAM
from a3c.runtime.tester import Tester
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator
from a3c.tester.average import WeightAverage
from a3c.tester.target import Target

from harness.emulator import bare_emulator

PONG_WINDOW = 20_000  # steps
_WORTH_A_TEST = 0.7  # of the way from the first score to the target
_STANDARD_CORE = 2500  # the bare emulator's steps a second


class Cores:
    """Runs one job at a time: always the one that has used the least CPU time."""

    def __init__(self, count: int) -> None:
        self.now = 0.0  # the running job's clock, as of `_since`
        self._waiting = [(0.0, job) for job in range(1, count)]
        self._turns = [threading.Semaphore(job == 0) for job in range(count)]
        self._running, self._since = 0, 0.0

    def run(self, jobs: list[Callable[[], None]]) -> None:
        def run_job(job: int) -> None:
            self._wait(job)
            torch.set_num_threads(1)
            try:
                jobs[job]()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            if self._waiting:
                self._hand_to(heapq.heappop(self._waiting))

        threads = [threading.Thread(target=run_job, args=(job,)) for job in range(len(jobs))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def take_turn(self) -> None:
        """Returns when every other job has caught up with this one."""
        # The process's time, so that an env's own threads count. No other job is running.
        job, clock = self._running, self.now + time.process_time() - self._since
        self._hand_to(heapq.heappushpop(self._waiting, (clock, job)))
        self._wait(job)

    def in_turn(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: self.take_turn() or function(*arguments)

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        started = time.process_time()
        yield
        self._since += time.process_time() - started

    def _hand_to(self, turn: tuple[float, int]) -> None:
        self.now, self._running = turn
        self._turns[self._running].release()

    def _wait(self, job: int) -> None:
        self._turns[job].acquire()
        self._since = time.process_time()


class Simulation(Link):
    """Every worker's link. It makes a row every `interval` steps, until a limit or the target."""

    def __init__(self, plan: Plan, interval: int, on_row: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self.plan, self._interval, self._on_row = plan, interval, on_row
        self.steps = self._scored_at = 0
        self._seconds = self._timed_at = 0.0
        self.reached = self._stopped = False
        values = {name: plan.settings.flat[name] for name in ("target_success", "target_reward")}
        self._targets = [Target(name, x) for name, x in values.items() if x is not None]
        self._points: deque[tuple[int, int, int]] = deque()  # steps, won, lost
        self._cores = Cores(plan.workers)
        _, self._shared = plan.share()
        model, span = self._shared.model, plan.settings.tester.eval_average
        learned = max(group.span.stop for group in model.groups.values())
        self._average = WeightAverage(model.weights, span, 0, learned)
        self._tester = Tester(plan, model, self, 0, plan.seed(0, tester=True))

    def run(self) -> None:
        self._cores.run([self._job(index) for index in range(self.plan.workers)])

    def _job(self, index: int) -> Callable[[], None]:
        worker = Worker(self.plan, self._shared, self, index, self.plan.seed(index), Communicator())
        for part, touch in ((worker.weights, "pull"), (worker.optimizer, "_write")):
            setattr(part, touch, self._cores.in_turn(getattr(part, touch)))
        worker.open_envs()
        worker.replay_saver = None  # or the next simulation would start with this buffer
        rollout = Rollout.over(worker.rollout_fields)

        def act(steps: int) -> Rollout:
            rewards = worker.act(rollout, steps).rewards
            self._points.append((self.steps, (rewards > 0).sum(), (rewards < 0).sum()))
            return rollout

        return lambda: worker.run(act, worker.learn)

    def heartbeat(self) -> None:
        pass

    def cpu_seconds(self) -> float:
        """One core's, since memory that is released here is released for every worker."""
        return self._cores.now

    def count(self, steps: int, episodes: int) -> None:
        self._cores.take_turn()
        self.steps += steps

    def proceed(self) -> int | None:
        with self._cores.off_the_clock():
            self._average.update(self._shared.model.weights, self.steps)
            if not self._stopped and self.steps >= self._scored_at + self._interval:
                self._scored_at = self.steps - self.steps % self._interval
                row = {"steps": self.steps, "seconds": self._standard_seconds()} | self._score()
                self._on_row(row | self.report.take_means())
                self._stopped = self.reached or self.steps >= self.plan.settings.limits.max_steps
        return None if self._stopped else self.steps

    def _standard_seconds(self) -> float:
        speed = bare_emulator(0.25, time.process_time) / _STANDARD_CORE
        self._seconds += (self._cores.now - self._timed_at) * speed
        self._timed_at = self._cores.now
        return self._seconds

    def _score(self) -> dict[str, float]:
        row, atari = {"train": self._training_score()}, self.plan.task.atari is not None
        training = {"reward_mean": row["train"]} if np.isfinite(row["train"]) else {}
        closeness = max((target.closeness(training) for target in self._targets), default=0)
        if atari and closeness < _WORTH_A_TEST:  # its episodes are costly
            return row
        model, tester, episodes = self._shared.model, self.plan.settings.tester, []
        model.snapshot.copy_(self._average.including(model.weights, self.steps))
        for count in (tester.routine_episodes or tester.eval_episodes, tester.eval_episodes):
            seeds = draw_seeds(count, self.steps)[len(episodes) :]
            episodes += self._tester.play(Round(0, seeds, False, np.inf), lambda _: False).episodes
            scores = Scores.of(episodes, atari)
            self.reached = any(target.is_met(scores.log_fields()) for target in self._targets)
            if not self.reached:
                break
        return row | {"test": scores.mean if scores.success_rate is None else scores.success_rate}

    def _training_score(self) -> float:
        while self._points and self._points[0][0] <= self.steps - PONG_WINDOW:
            self._points.popleft()
        if self.plan.envs.source.name == "pong":  # its episodes are long, but points imply a score
            _, won, lost = np.sum(self._points, 0)
            return float(21 * (won - lost) / max(won, lost, 1))
        return float(np.mean([x.score for x in self.report.recent] or [np.nan]))


class _Checkpoints(Simulation):
    """Scores the latest weights on fixed episodes, in place of the tests."""

    seeds: list[int]

    def _standard_seconds(self) -> float:
        return self._cores.now

    def _score(self) -> dict[str, float]:
        self._shared.model.snapshot.copy_(self._shared.model.weights)
        played = self._tester.play(Round(0, self.seeds, False, np.inf), lambda _: False)
        return {"test": Scores.of(played.episodes, False).mean}


def returns_by_quarter(settings: dict[str, Any], episodes: int, seed: int) -> list[float]:
    """Simulate a run, and score it after each quarter as `a3c.evaluate` would with this seed."""
    plan, rows = make_plan(Request(settings)), []
    with one_thread(plan.settings.processes.seed):
        simulation = _Checkpoints(plan, plan.settings.limits.max_steps // 4, rows.append)
        simulation.seeds = draw_seeds(episodes, seed, SCORING_STREAM)
        simulation.run()
    return [row["test"] for row in rows]
