"""The main process of a run with children: it starts, watches, restarts and stops them."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import wait

from a3c.errors import TrainingFailed
from a3c.experience.report import Report
from a3c.experience.rollout import rollout_fields
from a3c.runtime import machine, roles
from a3c.runtime.actor_learner import Slots
from a3c.runtime.monitor import Monitor
from a3c.runtime.plan import Plan
from a3c.runtime.processes import Child, Failure, start_server, wake_server
from a3c.runtime.roles import Assignment, Finished, TestResult
from a3c.runtime.signals import StopSignals
from a3c.shared.model import SharedModel

_POLL_SECONDS = 0.05
_STARTUP_SECONDS = 60.0  # building envs may take longer than a short --timeout
_RESTART_WINDOW = 600.0
_GRACE_SECONDS = 1.5  # to finish the last rollout after a signal or an error
_CALM_GRACE_SECONDS = 5.0


@dataclass
class _Post:
    """A job, and the process that holds it at present."""

    name: str
    job: Assignment
    child: Child | None = None
    failures: list[float] = field(default_factory=list)
    beats: int = 0
    silence: float = 0.0
    games_owed: int = 0  # by a tester


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        model: SharedModel,
        state_size: int,
        monitor: Monitor,
        signals: StopSignals,
    ) -> None:
        self._monitor, self._signals, self._settings = monitor, signals, plan.settings
        settings, workers = plan.settings, plan.settings.worker_count
        if plan.start:  # children read the shared model, and need only the step count
            light = dataclasses.replace(plan.start, weights={}, optimizer=None)
            plan = dataclasses.replace(plan, start=light)
        slots, role = None, "worker"
        if settings.topology == "actor-learner":
            fields = rollout_fields(
                plan.task, settings.num_steps, settings.envs_per_worker, state_size
            )
            slots, role = Slots(fields, workers, settings.queue_depth), "actor"
        self._shared = model, monitor.counters, slots
        self._trainers = [
            _Post(f"{role} {i}", Assignment(plan, role, i, 0)) for i in range(workers)
        ]
        if slots:
            self._trainers.append(_Post("learner", Assignment(plan, "learner", workers, 0)))
        self._testers = [
            _Post(f"tester {i}" if i else "tester", Assignment(plan, "tester", workers + 1 + i, 0))
            for i in range(plan.testers)
        ]
        self._posts = [*self._trainers, *self._testers]
        self._games_per_tester = plan.games_per_tester
        self._spare_cores = max(machine.usable_cores() - len(self._trainers), 0)
        self._test_number = 0
        self._test_results: list[TestResult] = []
        self._polled_at = time.monotonic()

    @property
    def _testing(self) -> bool:
        return self._monitor.counters.wanted_test != 0

    def run(self) -> None:
        monitor = self._monitor
        try:
            for post in self._posts:
                if not self._signals.received:
                    self._start(post)
            while not monitor.stop_reason:
                if not self._testing and (games := monitor.test_games_due()):
                    self._begin_test(games)
                self._poll()
            self._end_training()
            if monitor.wants_final_test:
                self._begin_test(self._settings.eval_episodes)
                while self._testing and monitor.wants_final_test:
                    self._poll()
            for post in self._testers:
                if post.child:
                    post.child.send(None)
            self._poll_while(lambda: any(post.child for post in self._testers), 0.3)
        finally:
            for post in self._posts:
                self._dismiss(post)

    def _end_training(self) -> None:
        monitor = self._monitor
        monitor.counters.wanted_test = 0
        for post in self._testers:
            post.games_owed = 0

        def working() -> bool:
            return any(post.child for post in self._trainers)

        if self._settings.save_replay:
            self._poll_while(working, self._settings.timeout)
        self._poll_while(lambda: working() and not self._signals.received, _CALM_GRACE_SECONDS)
        if self._signals.received:
            self._poll_while(working, _GRACE_SECONDS)
        for post in self._trainers:
            self._dismiss(post)
        monitor.end_training()

    def _poll_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and time.monotonic() < deadline:
            self._poll()

    def _poll(self) -> None:
        wait([post.child.connection for post in self._posts if post.child], _POLL_SECONDS)
        # A pause of the whole machine, such as Ctrl-Z, is no child's fault.
        now = time.monotonic()
        elapsed, self._polled_at = min(now - self._polled_at, 1.0), now
        if self._signals.received:
            self._monitor.stop("interrupted")
        self._monitor.check_limits()
        wake_server()
        for post in self._posts:
            if post.child and (failure := self._hear(post, post.child, elapsed)):
                self._replace(post, failure)
        self._make_room()
        self._monitor.tick()

    def _make_room(self) -> None:
        """A long evaluation that may end the run is worth more than the steps it displaces."""
        # On the user's own schedule evaluations may follow each other with no break.
        scheduled = self._settings.eval_interval or self._settings.eval_every_episodes
        urgent = self._monitor.near_target and len(self._testers) > 1 and not scheduled
        # A hung tester must not hold up the training.
        busy = sum(bool(post.games_owed) and 0 <= post.silence < 1 for post in self._testers)
        self._monitor.counters.resting = max(busy - self._spare_cores, 0) if urgent else 0

    def _hear(self, post: _Post, child: Child, elapsed: float) -> Failure | None:
        counters = self._monitor.counters
        dead = child.exit_code is not None  # asked first, so that its last words are not missed
        for message in child.messages():
            if isinstance(message, Failure):
                return message
            if isinstance(message, Finished):
                self._dismiss(post)
                return None
            if isinstance(message, Report):
                self._monitor.absorb(post.name, message)
            elif isinstance(message, TestResult) and message.number == counters.wanted_test:
                self._take_result(post, message)
        if dead:
            return child.death()
        beats = counters.beats(post.job.row)
        if beats != post.beats:
            post.beats, post.silence = beats, 0.0
        elif post.job.role != "tester" or post.games_owed:
            post.silence += elapsed
        if post.silence > self._settings.timeout:
            return Failure(
                f"made no progress for {self._settings.timeout:g} s (--timeout)", child.stack()
            )
        return None

    def _replace(self, post: _Post, failure: Failure) -> None:
        self._dismiss(post)
        if self._signals.received:  # the signal may have reached the whole process group
            return
        now, monitor = time.monotonic(), self._monitor
        post.failures = [at for at in post.failures if now - at < _RESTART_WINDOW] + [now]
        tester = post.job.role == "tester"
        needed = not monitor.stop_reason or (tester and monitor.wants_final_test)
        exhausted = len(post.failures) > self._settings.max_restarts
        again = needed and not exhausted and not failure.fatal
        if not (needed and failure.fatal):
            outcome = "; restarting it with a fresh seed" if again else ""
            monitor.reporter.warn(f"{post.name} {failure.cause}{outcome}.", failure.details)
        if again:
            monitor.restarts += 1
            post.job = post.job._replace(life=post.job.life + 1)
            self._start(post)
        elif needed and failure.fatal:
            raise TrainingFailed(f"{post.name} {failure.cause}")
        elif needed:
            raise TrainingFailed(
                f"{post.name} {failure.cause}, and has used up its {self._settings.max_restarts} "
                "restarts (--max-restarts); fix the cause and --resume"
            )

    def _start(self, post: _Post) -> None:
        target = roles.test if post.job.role == "tester" else roles.train
        for attempts_left in reversed(range(self._settings.max_restarts + 1)):
            try:
                start_server(envpool=self._settings.backend == "envpool")
                post.child = Child(post.name, target, post.job, *self._shared)
                break
            except (EOFError, ConnectionError):
                if not attempts_left:
                    raise TrainingFailed(
                        f"the process that starts {post.name} keeps dying (out of memory?); "
                        "fix the cause and --resume"
                    ) from None
                time.sleep(_POLL_SECONDS)  # until its death shows, so that it is replaced
        post.beats = self._monitor.counters.beats(post.job.row)
        post.silence = min(self._settings.timeout - _STARTUP_SECONDS, 0.0)
        self._ask(post)

    def _dismiss(self, post: _Post) -> None:
        if post.child:
            post.child.kill()
            post.child = None

    def _begin_test(self, games: int) -> None:
        self._test_number += 1
        self._test_results = []
        self._monitor.counters.wanted_test = self._test_number
        self._monitor.begin_test()
        for post in self._testers:
            post.games_owed = min(games, self._games_per_tester)
            games -= post.games_owed
            self._ask(post)

    def _ask(self, post: _Post) -> None:
        if post.child and post.games_owed:
            post.child.send((self._test_number, post.games_owed))

    def _take_result(self, post: _Post, result: TestResult) -> None:
        post.games_owed = 0
        self._test_results.append(result)
        if not any(post.games_owed for post in self._testers):
            self._monitor.counters.wanted_test = 0
            self._monitor.end_test(
                [game for result in self._test_results for game in result.games],
                sum(result.cpu_seconds for result in self._test_results),
            )
