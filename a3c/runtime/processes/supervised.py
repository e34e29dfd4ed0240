"""Watches the process that runs one job, across its restarts."""

from collections.abc import Callable
from typing import Any

from a3c.runtime.processes import jobs
from a3c.runtime.processes.child import Child, Failure
from a3c.runtime.processes.jobs import Assignment, Finished
from a3c.runtime.processes.watchdog import Watchdog
from a3c.shared.counters import Counters, Stage
from a3c.system.children import ANSWER_SECONDS, CLOSE_SECONDS


class Supervised:
    """One job of a run (a worker, actor, learner or tester) and its current process, if any."""

    def __init__(self, work: Assignment, counters: Counters, warn: Callable[[str], None]) -> None:
        self.work, self.name, self.is_tester = work, work.job.name, work.job.loop is None
        self._counters, self._warn = counters, warn
        self.child: Child | None = None
        self.wanted = True  # whether to start a process, once any previous one is gone
        self.stage = Stage.STARTING
        self.watchdog = Watchdog(0)
        self.failed_at: list[float] = []  # the times of its recent failures
        self.episodes_owed = 0  # the episodes that a tester has been asked for and not yet returned
        self._dismissed, self._waited = False, 0.0

    @property
    def is_working(self) -> bool:
        """Whether its process exists and has not begun to close its envs."""
        return self.child is not None and self.stage < Stage.CLOSING

    def start(self, shared: tuple[Any, ...]) -> None:
        """Start a new process for the job, and pass it the `shared` objects."""
        row = self.work.row
        self._counters.set_stage(row, Stage.STARTING)
        self.stage, self.wanted, self._dismissed, self._waited = Stage.STARTING, False, False, 0.0
        timeout = self.work.plan.settings.processes.timeout
        self.watchdog = Watchdog(timeout, self._counters.heartbeats(row))
        self.child = Child(self.name, jobs.run, self.work, *shared)

    def send(self, message: Any) -> None:
        if self.child:
            self.child.send(message)

    def check(self, elapsed: float, take: Callable[["Supervised", Any], None]) -> Failure | None:
        """Read the process's messages, and check that it is alive and making progress.

        Args:
            elapsed: seconds since the last check.
            take: called with this object and each message.

        Returns:
            The failure, if the process has just failed. It is then dismissed, so each failure
            is returned only once.
        """
        if not (child := self.child):
            return None
        # Check for an exit before reading, so that no message sent before the exit is missed.
        dead, stage = child.has_ended, self._counters.stage(self.work.row)
        if stage != self.stage:
            self.stage, self._waited = stage, 0.0
        for message in child.messages():
            if isinstance(message, Failure | Finished):
                failure = message if isinstance(message, Failure) else None
                self._remove(closed_envs=failure is None or failure.asked_for)
                return None if self._dismissed else failure
            take(self, message)
        if dead:
            failure = child.death()
            self._remove()
            return None if self._dismissed else failure
        if self._dismissed or stage == Stage.CLOSING:
            return self._await_end(elapsed)
        busy = not self.is_tester or self.episodes_owed > 0 or stage < Stage.READY
        heartbeats = self._counters.heartbeats(self.work.row)
        if stage < Stage.READY:  # if suspended, it would use up the long timeout for building
            child.wake()
        if hang := self.watchdog.check(heartbeats, elapsed, busy, stage < Stage.READY):
            failure = Failure(hang, child.stack())
        elif child.is_orphan:
            failure = Failure("lost the server that forked it")
        else:
            return None
        self.dismiss()
        return failure

    def _await_end(self, elapsed: float) -> Failure | None:
        """Kill a process that takes too long to end."""
        self._waited += elapsed
        closing = self.stage == Stage.CLOSING
        if self._waited <= (CLOSE_SECONDS if closing else ANSWER_SECONDS):
            return None
        self.kill(f"took over {CLOSE_SECONDS:g} s" if closing else "was stuck")
        return None if self._dismissed else Failure("ended, and could not say why")

    def dismiss(self) -> None:
        """Tell the process to close its envs and exit. `check` kills it if it does not."""
        if self.child and not self._dismissed:
            self._dismissed = True
            self.child.dismiss()
            if not self.child.has_started:
                self._remove()

    def kill(self, why: str) -> None:
        """Kill the process. If it had envs open, warn that it `why` (such as "was stuck")."""
        if self.child and self.stage > Stage.STARTING and self.work.job.acts:
            self._warn(f"{self.name} {why}, and was killed before it had closed all its envs.")
        self._remove()

    def _remove(self, closed_envs: bool = False) -> None:
        if child := self.child:
            self.child = None
            child.kill(closed_envs)
