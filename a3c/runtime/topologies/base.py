"""What the code of a topology is given."""

from dataclasses import dataclass
from typing import Any

from a3c.runtime.monitoring.monitor import Monitor
from a3c.runtime.plan import Plan, SharedState
from a3c.runtime.processes.jobs import Job
from a3c.runtime.processes.signals import StopSignals
from a3c.runtime.processes.supervisor import Supervisor
from a3c.runtime.worker import Link, Worker
from a3c.shared.communicator import Communicator


@dataclass(frozen=True)
class Run:
    """A run, as seen by a process that the user started: the main process, or an MPI rank."""

    plan: Plan
    shared: SharedState
    state_size: int  # of the network's recurrent state
    monitor: Monitor | None  # None on every MPI rank but rank 0
    signals: StopSignals
    world: Communicator

    def supervise(self, jobs: list[Job], *channels: Any) -> None:
        """Run each job in a child process until the run ends. Each job is given `channels`."""
        assert self.monitor is not None
        Supervisor(self.plan, self.shared, self.monitor, self.signals, jobs, channels).run()

    def worker(self, link: Link, index: int, learners: Communicator | None) -> Worker:
        """Build this process's worker. `learners` share its updates; with None it only acts."""
        seed = self.plan.seed(self.world.rank)
        return Worker(self.plan, self.shared, link, index, seed, learners)
