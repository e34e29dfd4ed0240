"""Runs in processes of their own, as many at a time as the cores and the memory hold."""

import time
from dataclasses import dataclass
from multiprocessing.connection import wait

from a3c import system
from a3c.experiments.launch import job
from a3c.experiments.launch.member import Member
from a3c.experiments.launch.request import Setting
from a3c.runtime.processes.child import Child, Failure, start_server

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 15.0  # for a run that was asked to stop to save its model
_PRELOAD = ("a3c.planning.planner", "a3c.runtime.launch", "a3c.reporting.plots")


@dataclass
class _Process:
    child: Child
    began: float
    resumed: bool
    deadline: float | None = None  # once it has been asked to stop


class Pool:
    """Its processes die with this one, so a killed experiment leaves nothing running."""

    def __init__(self, cold_start: bool = False) -> None:
        self._cores, self._memory = system.usable_cores(), system.usable_memory()
        self._cold_start = cold_start
        self._processes: dict[Member, _Process] = {}

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for member in self.running:
                self.stop(member, "stopped")
            while self._processes:
                self.poll()
        finally:
            for process in self._processes.values():
                process.child.kill()

    @property
    def running(self) -> list[Member]:
        return list(self._processes)

    def has_room(self, setting: Setting) -> bool:
        settings = [setting, *(member.setting for member in self._processes)]
        cores, memory = sum(x.cores for x in settings), sum(x.memory for x in settings)
        return not self._processes or (cores <= self._cores and memory <= self._memory)

    def start(self, member: Member) -> None:
        order, began = member.order(), time.monotonic()
        if not self._cold_start:
            start_server(_PRELOAD)
        child = Child("run", job.run, order, cold=self._cold_start)
        self._processes[member] = _Process(child, began, order.resume is not None)
        member.state = "running"

    def stop(self, member: Member, state: str) -> None:
        if (process := self._processes[member]).deadline is None:
            member.state, process.deadline = state, time.monotonic() + _GRACE_SECONDS
            process.child.terminate()

    def poll(self) -> list[Member]:
        """Waits briefly. Returns the runs that have ended."""
        wait([process.child.connection for process in self._processes.values()], _POLL_SECONDS)
        ended = [x for x, process in self._processes.items() if self._has_ended(x, process)]
        for member in ended:
            self._processes.pop(member).child.kill()
        for member in (*ended, *self._processes):
            member.follow()
        return ended

    def _has_ended(self, member: Member, process: _Process) -> bool:
        child, outcome = process.child, None
        dead = child.exit_code is not None  # asked first, so that its last words are not missed
        for message in child.messages():
            if not isinstance(message, job.Trained):
                outcome = message
            elif not process.resumed:
                member.wall_seconds = time.monotonic() - process.began
        # After its summary a run only draws pictures, which a trial or a stopped run can spare.
        if process.deadline is not None:
            return bool(dead or outcome or member.summary) or time.monotonic() > process.deadline
        if isinstance(outcome, job.Done) or (not member.scored and member.is_trained):
            member.state = "done"
        elif outcome or dead:
            failure: Failure = outcome or child.death()
            member.state, member.error = "failed", failure.cause.removeprefix("stopped: ")
        return member.state != "running"
